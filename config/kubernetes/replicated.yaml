# A shared gateway: replicas on one Redis or Valkey. Replace PROJECT_ID, REDIS_HOST, the digest and the image.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: vertex-gateway # Grant it roles/aiplatform.user through Workload Identity: see docs/deployment.md.
---
apiVersion: v1
kind: Secret
metadata:
  name: vertex-gateway
stringData:
  settings.yaml: |
    project: PROJECT_ID
    store: redis://REDIS_HOST:6379
    # files: {url: gs://BUCKET/gateway} # Uploads and batches need it. Grant roles/storage.objectUser on the bucket.
    keys:
      my-team: # From `vertex-gateway keys new my-team`. A change here needs no restart.
        digests: ["sha256:0000000000000000000000000000000000000000000000000000000000000000"]
    limits:
      in_flight_mb: 768 # Each worker needs about twice this, plus 400 MB.
      drain_delay_seconds: 30 # Until the load balancer has stopped sending requests.
      drain_seconds: 540
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: vertex-gateway
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  minReadySeconds: 30 # A new pod takes a while to pass the load balancer's own checks.
  selector:
    matchLabels: {app: vertex-gateway}
  template:
    metadata:
      labels: {app: vertex-gateway}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9464"}
    spec:
      serviceAccountName: vertex-gateway
      terminationGracePeriodSeconds: 600 # The delay, the drain, and time to close.
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: vertex-gateway}
      containers:
        - name: vertex-gateway
          image: vertex-gateway:0.2.0
          args: [serve, --host, 0.0.0.0, --config, /etc/vertex-gateway/settings.yaml]
          env:
            - {name: GATEWAY_OPS_PORT, value: "9464"}
          ports:
            - {name: http, containerPort: 8080}
            - {name: operations, containerPort: 9464}
          startupProbe:
            httpGet: {path: /healthz, port: operations}
            periodSeconds: 1
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /readyz, port: operations}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: operations}
            timeoutSeconds: 5
          resources:
            requests: {cpu: "1", memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            # No subPath: a file mounted that way is never updated.
            - {name: settings, mountPath: /etc/vertex-gateway, readOnly: true}
      volumes:
        - name: settings
          secret: {secretName: vertex-gateway}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: vertex-gateway
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: vertex-gateway}
---
apiVersion: v1
kind: Service
metadata:
  name: vertex-gateway
  annotations:
    cloud.google.com/neg: '{"ingress": true}'
    cloud.google.com/backend-config: '{"default": "vertex-gateway"}'
spec:
  selector: {app: vertex-gateway}
  ports:
    - {name: http, port: 80, targetPort: http}
---
# For a GKE Ingress in front of the Service. By default it cuts every reply at 30 s, and drains nothing.
apiVersion: cloud.google.com/v1
kind: BackendConfig
metadata:
  name: vertex-gateway
spec:
  timeoutSec: 3600
  connectionDraining: {drainingTimeoutSec: 600}
  healthCheck: {type: HTTP, port: 8080, requestPath: /readyz, checkIntervalSec: 5, timeoutSec: 5}
