# Three daemons on your PostgreSQL, in place of kubernetes.yaml. It needs the Secrets memhold and
# memhold-tls, and an image that the cluster can pull. See docs/deploy.md.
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
  # A daemon can lead before its probe has passed, and the others must find it.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: memhold
  ports:
    - name: https
      port: 7411
      targetPort: https
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: memhold
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: memhold
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: memhold
  labels:
    app.kubernetes.io/name: memhold
spec:
  replicas: 3
  # A pod that is down must not keep the others from being replaced.
  podManagementPolicy: Parallel
  # An update waits for cached names to expire, since the new pod may lead next.
  minReadySeconds: 30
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
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: memhold
      containers:
        - name: memhold
          image: memhold:0.1.1
          # Whichever daemon is first gives the new log the token in its folder.
          command:
            - sh
            - -ec
            - umask 077; mkdir -p "$MEMHOLD_DATA"; printenv MEMHOLD_TOKEN >"$MEMHOLD_DATA/admin.token"; exec memhold serve
          env:
            - name: MEMHOLD_POSTGRES
              valueFrom:
                secretKeyRef: { name: memhold, key: postgres-url }
            - name: MEMHOLD_TOKEN
              valueFrom:
                secretKeyRef: { name: memhold, key: admin.token }
            - name: POD
              valueFrom:
                fieldRef: { fieldPath: metadata.name }
            - name: NAMESPACE
              valueFrom:
                fieldRef: { fieldPath: metadata.namespace }
            - name: MEMHOLD_ADVERTISE
              value: https://$(POD).memhold-headless.$(NAMESPACE).svc:7411
            - name: MEMHOLD_PEER_CA_FILE
              value: /etc/memhold/tls/ca.crt
            - name: MEMHOLD_TLS_CERT
              value: /etc/memhold/tls/tls.crt
            - name: MEMHOLD_TLS_KEY
              value: /etc/memhold/tls/tls.key
            # Each pod's tables and search index grow with the log.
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
            requests: { cpu: 500m, memory: 512Mi, ephemeral-storage: 15Gi }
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
        - name: data
          emptyDir: {}
        - name: tls
          secret:
            secretName: memhold-tls
            defaultMode: 288 # 0440
