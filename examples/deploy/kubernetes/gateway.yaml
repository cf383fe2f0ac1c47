# A StatefulSet, because each replica keeps an audit chain and its key on a volume of its own.
# It needs a Secret named mcp-gateway, with REDIS_URL and the other variables of the drop-ins.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: mcp-gateway
spec:
  serviceName: mcp-gateway-replicas
  replicas: 3
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: mcp-gateway}
  template:
    metadata:
      labels: {app: mcp-gateway}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # The pause before stopping, http.drain_timeout, and time to stop the upstreams.
      terminationGracePeriodSeconds: 50
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        # Otherwise every start would open the audit key and the log to the group.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: gateway
          # Your own image, with the binary on its PATH and whatever your stdio upstreams run on.
          image: registry.example.com/mcp-gateway
          command: [mcp-gateway, serve]
          env:
            - {name: MCP_GATEWAY_CONFIG, value: /etc/mcp-gateway/gateway.d}
            - {name: HOME, value: /var/lib/mcp-gateway}
          envFrom:
            - secretRef: {name: mcp-gateway}
          ports:
            - {name: http, containerPort: 8080}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 3
          lifecycle:
            # The gateway stops listening at SIGTERM, so the Service must have dropped the pod by then.
            preStop:
              sleep: {seconds: 5}
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/mcp-gateway/gateway.d, readOnly: true}
            - {name: state, mountPath: /var/lib/mcp-gateway}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          configMap: {name: mcp-gateway}
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
---
# Point an ingress that ends TLS at this Service, and keep /metrics out of it.
apiVersion: v1
kind: Service
metadata:
  name: mcp-gateway
spec:
  selector: {app: mcp-gateway}
  ports:
    - {name: http, port: 80, targetPort: http}
---
# Gives each replica a name, for Prometheus.
apiVersion: v1
kind: Service
metadata:
  name: mcp-gateway-replicas
spec:
  clusterIP: None
  selector: {app: mcp-gateway}
  ports:
    - {name: http, port: 8080}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: mcp-gateway
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: mcp-gateway}
