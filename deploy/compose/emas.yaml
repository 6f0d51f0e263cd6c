issuer: https://auth.acme.example
listen: 0.0.0.0:8443
data_dir: /var/lib/emas
master_key: ${EMAS_MASTER_KEY}
redis:
  addrs: ["redis:6379"]
  password: ${REDIS_PASSWORD}
# trusted_proxies: [172.18.0.1]   # the address from which your proxy's requests arrive
identity_providers:
  - name: corp
    issuer: https://idp.acme.example
    client_id: emas
    client_secret: ${CORP_CLIENT_SECRET}
