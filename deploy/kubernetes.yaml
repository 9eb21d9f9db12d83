# It needs the TLS Secret memhold-tls, and an image that the cluster can pull. See docs/deploy.md.
apiVersion: v1
kind: Service
metadata:
  name: memhold
  labels:
    app.kubernetes.io/name: memhold
spec:
  selector:
    app.kubernetes.io/name: memhold
  ports:
    - name: https
      port: 7411
      targetPort: https
---
apiVersion: v1
kind: Service
metadata:
  name: memhold-headless
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: memhold
  ports:
    - name: https
      port: 7411
      targetPort: https
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: memhold
  labels:
    app.kubernetes.io/name: memhold
spec:
  # Never more: a second pod would be a second, separate store behind the same Service.
  replicas: 1
  serviceName: memhold-headless
  selector:
    matchLabels:
      app.kubernetes.io/name: memhold
  template:
    metadata:
      labels:
        app.kubernetes.io/name: memhold
    spec:
      automountServiceAccountToken: false
      # Service links would add variables named MEMHOLD_*, which is where settings come from.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        # Otherwise every start would open the private files to the group.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: memhold
          image: memhold:0.1.1
          env:
            - name: MEMHOLD_TLS_CERT
              value: /etc/memhold/tls/tls.crt
            - name: MEMHOLD_TLS_KEY
              value: /etc/memhold/tls/tls.key
            # It leaves room on the volume for the tables, the search index and a restore.
            - name: MEMHOLD_QUOTA
              value: 5GiB
          ports:
            - name: https
              containerPort: 7411
          livenessProbe:
            httpGet: { path: /healthz, port: https, scheme: HTTPS }
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: https, scheme: HTTPS }
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 3
          resources:
            requests: { cpu: 500m, memory: 512Mi }
            limits: { memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: data
              mountPath: /var/lib/memhold
            # Without subPath, so that a renewed certificate arrives.
            - name: tls
              mountPath: /etc/memhold/tls
              readOnly: true
      volumes:
        - name: tls
          secret:
            secretName: memhold-tls
            defaultMode: 288 # 0440
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 30Gi
