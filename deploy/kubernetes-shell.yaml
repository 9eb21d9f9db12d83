# A shell on the daemon's volume, for a restore while the StatefulSet is scaled to 0.
apiVersion: v1
kind: Pod
metadata:
  name: memhold-shell
spec:
  restartPolicy: Never
  automountServiceAccountToken: false
  enableServiceLinks: false
  terminationGracePeriodSeconds: 1
  securityContext:
    runAsNonRoot: true
    runAsUser: 65532
    runAsGroup: 65532
    fsGroup: 65532
    fsGroupChangePolicy: OnRootMismatch
    seccompProfile:
      type: RuntimeDefault
  containers:
    - name: shell
      image: memhold:0.1.1
      command: [sleep, infinity]
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities:
          drop: [ALL]
      volumeMounts:
        - name: data
          mountPath: /var/lib/memhold
  volumes:
    - name: data
      persistentVolumeClaim:
        claimName: data-memhold-0
