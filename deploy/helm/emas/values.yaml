# Required: an image built from deploy/container/Dockerfile.
image: ""
imagePullSecrets: []

# More than one needs config.redis.
replicas: 1

# emas.yaml, in which issuer is required. The chart sets listen, admin_listen and data_dir.
config: {}

# A Secret whose keys become the variables that config names as ${NAME}.
envSecret: ""
# Further variables, such as OTEL_EXPORTER_OTLP_ENDPOINT, and further arguments of `emas serve`.
env: []
args: []

# A kubernetes.io/tls Secret, to serve TLS on both ports. Leave it empty if an ingress ends TLS.
tlsSecret: ""

# Each replica's data_dir. With Redis it holds the audit file, and what tells
# emas that Redis has gone back in time.
storage:
  size: 5Gi
  className: ""

resources:
  requests: {cpu: 250m, memory: 256Mi}
  limits: {memory: 1Gi}
podAnnotations: {}
