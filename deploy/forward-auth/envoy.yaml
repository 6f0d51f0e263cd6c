# Forward-auth for Envoy. Unlike the other examples, no test runs this one.
static_resources:
  listeners:
    - address: {socket_address: {address: 127.0.0.1, port_value: 8000}}
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: mcp
                route_config:
                  virtual_hosts:
                    - name: mcp
                      domains: ["*"]
                      routes:
                        - match: {prefix: /.well-known/oauth-protected-resource}
                          route: {cluster: emas}
                          typed_per_filter_config:
                            envoy.filters.http.ext_authz:
                              "@type": type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthzPerRoute
                              disabled: true
                        - match: {path: /tickets}
                          route: {cluster: tickets, prefix_rewrite: /mcp, host_rewrite_literal: "127.0.0.1:3001", timeout: 0s}
                          # The caller's token stops here.
                          request_headers_to_remove: [authorization, dpop]
                http_filters:
                  - name: envoy.filters.http.ext_authz
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.ext_authz.v3.ExtAuthz
                      failure_mode_allow: false
                      status_on_error: {code: ServiceUnavailable}
                      with_request_body: {max_request_bytes: 16777216, allow_partial_message: false}
                      allowed_headers:
                        patterns:
                          - {prefix: content-}
                          - {prefix: mcp}
                          - {prefix: emas} # so that forged ones are refused
                          - {exact: dpop}
                          - {exact: traceparent}
                      http_service:
                        server_uri: {uri: "http://127.0.0.1:8080", cluster: emas, timeout: 10s}
                        path_prefix: /forward-auth/tickets
                        authorization_request:
                          headers_to_add:
                            - {key: x-forwarded-method, value: "%REQ(:METHOD)%"}
                        authorization_response:
                          allowed_upstream_headers:
                            patterns: [{prefix: emas-}]
                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router
  clusters:
    - name: emas
      load_assignment:
        cluster_name: emas
        endpoints: [{lb_endpoints: [{endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 8080}}}}]}]
    - name: tickets
      load_assignment:
        cluster_name: tickets
        endpoints: [{lb_endpoints: [{endpoint: {address: {socket_address: {address: 127.0.0.1, port_value: 3001}}}}]}]
