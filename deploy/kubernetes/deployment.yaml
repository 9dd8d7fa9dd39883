apiVersion: apps/v1
kind: Deployment
metadata:
  name: sandcell
spec:
  replicas: 2
  strategy:
    rollingUpdate:
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: sandcell
  template:
    metadata:
      labels:
        app.kubernetes.io/name: sandcell
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8700"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # The pause before SIGTERM, the drain, and time to clear up.
      terminationGracePeriodSeconds: 320
      nodeSelector:
        kubernetes.io/os: linux
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: sandcell
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: sandcell
          image: sandcell
          args:
            - --max-sessions=200
            - --drain-seconds=300
            - --cache-size=10GiB
          ports:
            - name: http
              containerPort: 8700
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          # No limit on CPU: throttling would also hold up the threads that enforce cells' limits.
          resources:
            requests:
              cpu: "2"
              memory: 8Gi
              ephemeral-storage: 20Gi
            limits:
              memory: 8Gi
          startupProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 2
            failureThreshold: 90
          readinessProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          # Patient, since a restart ends every session. The kubelet stops it before a drain.
          livenessProbe:
            httpGet: {path: /health, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            # The Service takes a moment to stop sending clients here.
            preStop:
              sleep: {seconds: 5}
          volumeMounts:
            # The whole folder: a subPath would never show that a key was revoked.
            - {name: keys, mountPath: /etc/sandcell, readOnly: true}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - name: keys
          secret:
            secretName: sandcell-keys
            defaultMode: 0440
        # Cells' folders, and the cache of mounts.
        - name: scratch
          emptyDir:
            sizeLimit: 20Gi
