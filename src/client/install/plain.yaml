---
# The server fills these two from the stacks.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: driftgate
  labels: {app.kubernetes.io/name: driftgate}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: driftgate
  labels: {app.kubernetes.io/name: driftgate}
---
apiVersion: v1
kind: Service
metadata:
  name: driftgate
  namespace: "${NAMESPACE}"
  labels: {app.kubernetes.io/name: driftgate}
spec:
  selector: {app.kubernetes.io/name: driftgate}
  ports:
    - {name: webhooks, port: 443, targetPort: webhooks}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: driftgate-objects
  labels: {app.kubernetes.io/name: driftgate}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: driftgate-objects}
subjects:
  - {kind: ServiceAccount, name: driftgate, namespace: "${NAMESPACE}"}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: driftgate
  labels: {app.kubernetes.io/name: driftgate}
value: 1000000000
description: Deploys wait while driftgate is down, so it is scheduled before the workloads that it guards.
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: driftgate
  namespace: "${NAMESPACE}"
  labels: {app.kubernetes.io/name: driftgate}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: driftgate}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: driftgate
  namespace: "${NAMESPACE}"
  labels: {app.kubernetes.io/name: driftgate}
spec:
  replicas: 2
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {app.kubernetes.io/name: driftgate}
  template:
    metadata:
      labels: {app.kubernetes.io/name: driftgate}
    spec:
      serviceAccountName: driftgate
      priorityClassName: driftgate
      nodeSelector: {kubernetes.io/os: linux}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: driftgate}
          matchLabelKeys: [pod-template-hash]
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: driftgate}
          matchLabelKeys: [pod-template-hash]
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: driftgate
          image: "${IMAGE}"
          imagePullPolicy: IfNotPresent
          args:
            - serve
            - "--ledger-namespace=${NAMESPACE}"
            - --listen=0.0.0.0:10250
            - --admin-listen=0.0.0.0:8080
          ports:
            # Besides 443, it is the one port that a private GKE control plane can reach.
            - {name: webhooks, containerPort: 10250}
            - {name: admin, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /livez, port: admin}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 50m, memory: 64Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
