# Four workers, which need no volume of their own. Set the image; docs/scaling.md has the commands.
apiVersion: v1
kind: ConfigMap
metadata:
  name: offbeat-workers
data:
  # Keep this equal to `replicas`. It is here, and not in the pod's template, because a container reads it each time
  # that it starts: a worker that has been fenced out comes back with the new number.
  workers: "4"
  offbeat.toml: |
    broker = "nats://worker@nats:4222"

    [streams.default]
    topic = "offbeat/in/#"
---
apiVersion: v1
kind: Service
metadata:
  name: offbeat-workers
spec:
  clusterIP: None
  # Metrics matter most when a worker is not ready.
  publishNotReadyAddresses: true
  selector: {app: offbeat-worker}
  ports:
    - {name: http, port: 9470}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: offbeat-worker
spec:
  serviceName: offbeat-workers
  replicas: 4
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: offbeat-worker}
  template:
    metadata:
      labels: {app: offbeat-worker}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      # Numba uses only a cache that it can write to, so the image's compiled kernels are copied to one.
      initContainers:
        - name: kernels
          image: offbeat
          imagePullPolicy: IfNotPresent
          command: [cp, -r, /var/cache/offbeat/., /data/kernels]
          securityContext: &confined
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
      containers:
        - name: offbeat
          image: offbeat
          imagePullPolicy: IfNotPresent
          args:
            - run
            - --config=/etc/offbeat/offbeat.toml
            - --worker=$(INDEX)/$(WORKERS)
            - --state=/data/state
            - --http=0.0.0.0:9470
          env:
            # Kubernetes sets this label from version 1.28.
            - {name: INDEX, valueFrom: {fieldRef: {fieldPath: "metadata.labels['apps.kubernetes.io/pod-index']"}}}
            - {name: WORKERS, valueFrom: {configMapKeyRef: {name: offbeat-workers, key: workers}}}
            - {name: OFFBEAT_PASSWORD, valueFrom: {secretKeyRef: {name: nats, key: WORKER_PASSWORD}}}
            - {name: NUMBA_CACHE_DIR, value: /data/kernels}
          envFrom:
            - secretRef: {name: offbeat-workers}
          ports:
            - {name: http, containerPort: 9470}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: "1", memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext: *confined
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: config, mountPath: /etc/offbeat, readOnly: true}
      volumes:
        - name: data
          emptyDir: {}
        - name: config
          configMap: {name: offbeat-workers}
