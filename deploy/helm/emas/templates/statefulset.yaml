{{- if and (gt (int .Values.replicas) 1) (not .Values.config.redis) }}
{{- fail "more than one replica needs config.redis, or each would have a store of its own" }}
{{- end }}
{{- $scheme := ternary "HTTP" "HTTPS" (empty .Values.tlsSecret) }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "emas.labels" . | nindent 4 }}
spec:
  serviceName: {{ .Release.Name }}-admin
  replicas: {{ .Values.replicas }}
  podManagementPolicy: Parallel
  minReadySeconds: 5
  selector:
    matchLabels: {{- include "emas.labels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "emas.labels" . | nindent 8 }}
      annotations: {{- toYaml (merge (dict "checksum/config" (include "emas.config" . | sha256sum)) .Values.podAnnotations) | nindent 8 }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "emas.labels" . | nindent 14 }}
      containers:
        - name: emas
          image: {{ required "image is required" .Values.image | quote }}
          args: {{ toJson (concat (list "serve" "--json") .Values.args) }}
          env: {{ toJson .Values.env }}
          {{- with .Values.envSecret }}
          envFrom: [{secretRef: {name: {{ quote . }}}}]
          {{- end }}
          ports:
            - {name: public, containerPort: 8443}
            - {name: admin, containerPort: 8444}
          startupProbe:
            httpGet: {path: /healthz, port: admin, scheme: {{ $scheme }}}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: admin, scheme: {{ $scheme }}}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: admin, scheme: {{ $scheme }}}
            periodSeconds: 2
            timeoutSeconds: 4
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: config, mountPath: /etc/emas, readOnly: true}
            - {name: data, mountPath: /var/lib/emas}
            {{- if .Values.tlsSecret }}
            - {name: tls, mountPath: /etc/emas-tls, readOnly: true}
            {{- end }}
      volumes:
        - {name: config, configMap: {name: {{ .Release.Name }}}}
        {{- with .Values.tlsSecret }}
        - {name: tls, secret: {secretName: {{ quote . }}}}
        {{- end }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.storage.className }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ .Values.storage.size }}}
