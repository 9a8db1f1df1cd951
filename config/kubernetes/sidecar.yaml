# The gateway beside your application, as a native sidecar (Kubernetes 1.29 or later).
# It listens on the pod's loopback, so it needs no keys. Replace PROJECT_ID and both images.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: my-app # Grant it roles/aiplatform.user through Workload Identity: see docs/deployment.md.
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: my-app-gateway
data:
  settings.yaml: |
    project: PROJECT_ID
    limits:
      in_flight_mb: 192 # A worker needs about twice this, plus 400 MB.
    responses: {conversation_mb: 64}
    continuity: {cache_mb: 8}
    media: {cache_bytes: 8000000}
    files: {quota_mb: 2048} # With the store, it must fit in gateway-state, or the pod is evicted.
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: my-app
spec:
  selector:
    matchLabels: {app: my-app}
  template:
    metadata:
      labels: {app: my-app}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9464"}
    spec:
      serviceAccountName: my-app
      # The application stops first, and the gateway drains in what is left.
      terminationGracePeriodSeconds: 65
      initContainers:
        - name: vertex-gateway
          image: vertex-gateway:0.2.0
          restartPolicy: Always
          args: [serve, --config, /etc/vertex-gateway/settings.yaml]
          env:
            - {name: GATEWAY_OPS_PORT, value: "9464"}
            - {name: PYTHONMALLOC, value: malloc} # Gives more memory back after a large request, for a little CPU.
          ports:
            - {name: operations, containerPort: 9464}
          startupProbe:
            httpGet: {path: /readyz, port: 9464}
            periodSeconds: 1
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: 9464}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 192Mi}
            limits: {memory: 768Mi}
          securityContext:
            runAsNonRoot: true
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: gateway-settings, mountPath: /etc/vertex-gateway, readOnly: true}
            - {name: gateway-state, mountPath: /var/lib/vertex-gateway}
      containers:
        - name: app
          image: my-app:1.0
          env:
            - {name: OPENAI_BASE_URL, value: "http://127.0.0.1:8080/v1"}
            - {name: OPENAI_API_KEY, value: unused}
      volumes:
        - name: gateway-settings
          configMap: {name: my-app-gateway}
        # This outlives a container but not the pod. For tasks and files that must, use Redis and files.url.
        - name: gateway-state
          emptyDir: {sizeLimit: 6Gi}
