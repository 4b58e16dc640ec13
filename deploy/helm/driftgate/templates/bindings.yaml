{{- range .Values.readNamespaces | default (list "") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ if not . }}Cluster{{ end }}RoleBinding
metadata:
  name: driftgate-objects
  {{- with . }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {app.kubernetes.io/name: driftgate}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: driftgate-objects}
subjects:
  - {kind: ServiceAccount, name: driftgate, namespace: {{ quote $.Release.Namespace }}}
{{- end }}
{{- with .Values.emergencySwitch }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: driftgate-switch
  labels: {app.kubernetes.io/name: driftgate}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: driftgate-switch}
subjects: {{ toJson . }}
{{- end }}
{{- with concat .Values.readers .Values.deployers .Values.onCall (.Values.emergencySwitch | default list) | uniq }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: driftgate-reader
  labels: {app.kubernetes.io/name: driftgate}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: driftgate-reader}
subjects: {{ toJson . }}
{{- end }}
{{- range $role, $subjects := dict "reader" .Values.readers "deployer" .Values.deployers "on-call" .Values.onCall }}
{{- if $subjects }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: driftgate-{{ $role }}
  namespace: {{ quote $.Release.Namespace }}
  labels: {app.kubernetes.io/name: driftgate}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: driftgate-{{ $role }}}
subjects: {{ toJson $subjects }}
{{- end }}
{{- end }}
