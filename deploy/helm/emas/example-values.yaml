image: registry.acme.example/emas:0.1.0
replicas: 3
envSecret: emas
config:
  issuer: https://auth.acme.example
  master_key: ${EMAS_MASTER_KEY}
  trusted_proxies: [10.0.0.0/16] # where the ingress runs
  redis:
    mode: sentinel
    master_name: emas
    addrs: ["sentinel-0.redis:26379", "sentinel-1.redis:26379", "sentinel-2.redis:26379"]
    username: emas
    password: ${REDIS_PASSWORD}
  identity_providers:
    - name: corp
      issuer: https://idp.acme.example
      client_id: emas
      client_secret: ${CORP_CLIENT_SECRET}
