# Set the image and the broker, then:
#   kubectl create secret generic offbeat --from-literal=OFFBEAT_HTTP_TOKEN="$(openssl rand -hex 24)"
#   kubectl apply -f deploy/kubernetes.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: offbeat
data:
  offbeat.toml: |
    broker = "mqtt://mosquitto:1883"

    [streams.default]
    topic = "offbeat/in/#"
---
apiVersion: v1
kind: Service
metadata:
  name: offbeat
spec:
  clusterIP: None
  # Metrics matter most when the daemon is not ready.
  publishNotReadyAddresses: true
  selector: {app: offbeat}
  ports:
    - {name: http, port: 9470}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: offbeat
spec:
  serviceName: offbeat
  # On MQTT a second replica would get every event too, and raise every alert again.
  replicas: 1
  selector:
    matchLabels: {app: offbeat}
  template:
    metadata:
      labels: {app: offbeat}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        # Otherwise each start would open every state file to the group.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: offbeat
          image: offbeat
          imagePullPolicy: IfNotPresent
          args: [run, --config, /etc/offbeat/offbeat.toml, --state, /data/state, --http, "0.0.0.0:9470"]
          env:
            # The kernels are compiled at the first start, and kept with the state.
            - {name: NUMBA_CACHE_DIR, value: /data/kernels}
          envFrom:
            - secretRef: {name: offbeat}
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
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: config, mountPath: /etc/offbeat, readOnly: true}
      volumes:
        - name: config
          configMap: {name: offbeat}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 5Gi}
