{{- define "emas.labels" -}}
app.kubernetes.io/name: emas
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "emas.config" -}}
{{- $_ := required "config.issuer is required" .Values.config.issuer }}
{{- $fixed := dict "listen" "0.0.0.0:8443" "admin_listen" "0.0.0.0:8444" "data_dir" "/var/lib/emas/data" }}
{{- if .Values.tlsSecret }}
{{- $_ := set $fixed "tls" (dict "cert_file" "/etc/emas-tls/tls.crt" "key_file" "/etc/emas-tls/tls.key") }}
{{- end }}
{{- toYaml (merge $fixed .Values.config) }}
{{- end }}
