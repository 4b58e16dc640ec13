---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  labels:
    app.kubernetes.io/name: driftgate
  name: guardedstacks.driftgate.dev
spec:
  group: driftgate.dev
  names:
    kind: GuardedStack
    plural: guardedstacks
    shortNames:
    - gstack
    singular: guardedstack
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.tool
      name: Tool
      type: string
    - jsonPath: .spec.mode
      name: Mode
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="StateCurrent")].status
      name: Current
      type: string
    - jsonPath: .status.objects
      name: Objects
      type: integer
    - jsonPath: .status.deploy
      name: Deploy
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          One deployment unit of an infrastructure-as-code tool, whose objects driftgate
          guards.
        properties:
          spec:
            description: >-
              One deployment unit of an infrastructure-as-code tool, whose objects driftgate
              guards.
            properties:
              allow:
                description: Other writers, and what is theirs to change.
                items:
                  description: |-
                    Lets subjects make changes that are recorded and are no drift. With neither `fields` nor
                    `operations`, it allows every change.
                  properties:
                    fields:
                      description: |-
                        The fields that may be updated, each with all below it, such as `spec.replicas` or
                        `spec.template.spec.containers[*].image`.
                      items:
                        maxLength: 512
                        pattern: >-
                          ^\.?([-\w]+|\*)(\.([-\w]+|\*)|\[(\*|[0-9]{1,9}|"([^"\\]|\\.)*"|=([-\w./:@]+|"([^"\\]|\\.)*")|[-\w./:@]+=([-\w./:@]+|"([^"\\]|\\.)*")(,[-\w./:@]+=([-\w./:@]+|"([^"\\]|\\.)*"))*)\])*$
                        type: string
                      maxItems: 100
                      minItems: 1
                      type: array
                    kinds:
                      description: The kinds that the rule is for. By default, all.
                      items:
                        pattern: ^[A-Z][A-Za-z0-9]{0,62}(\.[-a-z0-9.]{1,253})?$
                        type: string
                      maxItems: 200
                      minItems: 1
                      type: array
                    operations:
                      description: "`delete` allows deletes. `update` allows updates of any field, unless `fields` is set."
                      items:
                        enum:
                        - create
                        - update
                        - delete
                        type: string
                      maxItems: 3
                      minItems: 1
                      type: array
                    subjects:
                      items:
                        description: A subject as in a role binding. Its name and namespace may hold `*`.
                        properties:
                          apiGroup:
                            description: Accepted and ignored, so that a subject can be copied from a role binding.
                            nullable: true
                            type: string
                          kind:
                            enum:
                            - User
                            - Group
                            - ServiceAccount
                            type: string
                          name:
                            pattern: ^[^\x00-\x1f\x7f]{1,256}$
                            type: string
                          namespace:
                            nullable: true
                            pattern: ^[a-z0-9*]([-a-z0-9*]{0,61}[a-z0-9*])?$
                            type: string
                        required:
                        - kind
                        - name
                        type: object
                        x-kubernetes-validations:
                        - message: a ServiceAccount needs a namespace, and a User or Group takes none
                          rule: (self.kind == 'ServiceAccount') == has(self.__namespace__)
                      maxItems: 50
                      minItems: 1
                      type: array
                  required:
                  - subjects
                  type: object
                maxItems: 100
                type: array
              breakGlass:
                description: Who may unlock the stack for a while, to edit its objects by hand.
                nullable: true
                properties:
                  maxDuration:
                    description: How long one grant may last, as `1h30m`. By default, 4h.
                    nullable: true
                    pattern: >-
                      ^([0-9]{1,5}h([0-9]{1,6}m)?([0-9]{1,8}s)?|[0-9]{1,6}m([0-9]{1,8}s)?|[0-9]{1,8}s)$
                    type: string
                  subjects:
                    items:
                      description: A subject as in a role binding. Its name and namespace may hold `*`.
                      properties:
                        apiGroup:
                          description: Accepted and ignored, so that a subject can be copied from a role binding.
                          nullable: true
                          type: string
                        kind:
                          enum:
                          - User
                          - Group
                          - ServiceAccount
                          type: string
                        name:
                          pattern: ^[^\x00-\x1f\x7f]{1,256}$
                          type: string
                        namespace:
                          nullable: true
                          pattern: ^[a-z0-9*]([-a-z0-9*]{0,61}[a-z0-9*])?$
                          type: string
                      required:
                      - kind
                      - name
                      type: object
                      x-kubernetes-validations:
                      - message: a ServiceAccount needs a namespace, and a User or Group takes none
                        rule: (self.kind == 'ServiceAccount') == has(self.__namespace__)
                    maxItems: 50
                    minItems: 1
                    type: array
                required:
                - subjects
                type: object
              clusterScoped:
                default: false
                description: Whether to guard the tool's cluster-scoped objects too.
                type: boolean
              deployers:
                description: Who runs the tool.
                items:
                  description: A subject as in a role binding. Its name and namespace may hold `*`.
                  properties:
                    apiGroup:
                      description: Accepted and ignored, so that a subject can be copied from a role binding.
                      nullable: true
                      type: string
                    kind:
                      enum:
                      - User
                      - Group
                      - ServiceAccount
                      type: string
                    name:
                      pattern: ^[^\x00-\x1f\x7f]{1,256}$
                      type: string
                    namespace:
                      nullable: true
                      pattern: ^[a-z0-9*]([-a-z0-9*]{0,61}[a-z0-9*])?$
                      type: string
                  required:
                  - kind
                  - name
                  type: object
                  x-kubernetes-validations:
                  - message: a ServiceAccount needs a namespace, and a User or Group takes none
                    rule: (self.kind == 'ServiceAccount') == has(self.__namespace__)
                maxItems: 50
                minItems: 1
                type: array
              dryRuns:
                default: refuse
                description: |-
                  What becomes of a dry run of a write that would be refused: `refuse` fails it, and `warn`
                  lets it pass with a warning, so that `kubectl diff` and previews work for anyone.
                enum:
                - refuse
                - warn
                type: string
              failurePolicy:
                default: Fail
                description: |-
                  Whether guarded writes wait (`Fail`) or pass (`Ignore`) while no replica answers. The
                  `warn` and `audit` modes always let them pass.
                enum:
                - Fail
                - Ignore
                type: string
              fieldManagers:
                description: |-
                  Field managers that the tool writes as, besides its usual ones. A name may hold `*`. With
                  the `custom` tool and none here, every write by a deployer counts as the tool's.
                items:
                  pattern: ^[^\x00-\x1f\x7f]{1,256}$
                  type: string
                maxItems: 20
                type: array
              kinds:
                description: The kinds to guard, as `Deployment` or `Deployment.apps`. By default, all.
                items:
                  pattern: ^[A-Z][A-Za-z0-9]{0,62}(\.[-a-z0-9.]{1,253})?$
                  type: string
                maxItems: 200
                type: array
              mode:
                default: enforce
                description: |-
                  What becomes of a write that has no right to be made: `enforce` refuses it, `warn` records
                  it and warns the writer, `audit` records it.
                enum:
                - enforce
                - warn
                - audit
                type: string
              namespaces:
                description: >-
                  The namespaces that the stack deploys to, and those Namespace objects. A name
                  may hold `*`.
                items:
                  pattern: ^[a-z0-9*]([-a-z0-9*]{0,61}[a-z0-9*])?$
                  type: string
                maxItems: 200
                minItems: 1
                type: array
              redact:
                description: >-
                  Field paths to show only as keyed digests, as secrets always are. `*` alone
                  hides every value.
                items:
                  maxLength: 512
                  pattern: >-
                    ^\.?([-\w]+|\*)(\.([-\w]+|\*)|\[(\*|[0-9]{1,9}|"([^"\\]|\\.)*"|=([-\w./:@]+|"([^"\\]|\\.)*")|[-\w./:@]+=([-\w./:@]+|"([^"\\]|\\.)*")(,[-\w./:@]+=([-\w./:@]+|"([^"\\]|\\.)*"))*)\])*$
                  type: string
                maxItems: 100
                type: array
              requireRun:
                description: >-
                  Whether to refuse the tool's changes outside `driftgate run`. Previews always
                  pass.
                type: boolean
              retention:
                description: How much history the ledger keeps.
                nullable: true
                properties:
                  entries:
                    description: >-
                      The ledger keeps at least this many of the newest entries. Without `retention`,
                      10,000.
                    format: uint32
                    maximum: 1000000.0
                    minimum: 10.0
                    type: integer
                required:
                - entries
                type: object
              rollback:
                description: Keeps what is needed to roll back the last three deploys. `{}` turns it on.
                nullable: true
                properties:
                  serviceAccount:
                    description: |-
                      The account that the server impersonates to roll back a run whose runner has died. It counts
                      as a deployer. Without it, the server rolls nothing back.
                    nullable: true
                    properties:
                      name:
                        pattern: ^[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?$
                        type: string
                      namespace:
                        pattern: ^[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?$
                        type: string
                    required:
                    - name
                    - namespace
                    type: object
                type: object
              stamp:
                description: |-
                  Whether to annotate changed objects. By default true, but false for `terraform`, whose
                  provider needs `ignore_annotations` first.
                nullable: true
                type: boolean
              state:
                description: What the tool calls this stack.
                nullable: true
                properties:
                  lineage:
                    description: The `lineage` of the Terraform state.
                    nullable: true
                    type: string
                  name:
                    description: |-
                      The Helm release, Flux Kustomization or Argo CD application, as `NAME` or `NAMESPACE/NAME`.
                      Objects that the tool marked as another's are then not this stack's.
                    nullable: true
                    pattern: ^[^\x00-\x1f\x7f]{1,256}$
                    type: string
                  project:
                    description: The Pulumi project.
                    nullable: true
                    type: string
                  stack:
                    description: The Pulumi stack.
                    nullable: true
                    type: string
                type: object
              tool:
                description: The tool that deploys the stack. `terraform` covers OpenTofu.
                enum:
                - pulumi
                - terraform
                - helm
                - flux
                - argocd
                - custom
                type: string
            required:
            - deployers
            - namespaces
            - tool
            type: object
          status:
            nullable: true
            properties:
              acknowledged:
                default: 0
                description: The seq up to which the tool's state was checked and found to agree.
                format: uint64
                minimum: 0.0
                type: integer
              conditions:
                default: []
                description: |-
                  `Ready`: the API server enforces the current spec. `Watching`: every kind can be read.
                  `LedgerIntact`: the ledger was read whole. `StateCurrent`: every change that counts has been
                  acknowledged.
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      type: string
                    observedGeneration:
                      format: int64
                      type: integer
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - observedGeneration
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              deploy:
                default: 0
                description: The number of the latest deploy.
                format: uint64
                minimum: 0.0
                type: integer
              lastValidSpec:
                description: >-
                  The spec that is in force, as JSON. It stays in force if an edit makes `spec`
                  invalid.
                nullable: true
                type: string
              objects:
                default: 0
                description: How many objects the stack owns.
                format: uint64
                minimum: 0.0
                type: integer
              observedGeneration:
                default: 0
                format: int64
                type: integer
              seq:
                default: 0
                description: The seq of the latest entry.
                format: uint64
                minimum: 0.0
                type: integer
              unacknowledged:
                default: 0
                description: How many objects have later changes that count.
                format: uint64
                minimum: 0.0
                type: integer
            type: object
        required:
        - spec
        title: GuardedStack
        type: object
        x-kubernetes-validations:
        - message: a stack's name labels its ledger, and so holds at most 63 characters
          rule: self.metadata.name.size() <= 63
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  labels:
    app.kubernetes.io/name: driftgate
  name: stackrequests.driftgate.dev
spec:
  group: driftgate.dev
  names:
    kind: StackRequest
    plural: stackrequests
    singular: stackrequest
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.stack
      name: Stack
      type: string
    - jsonPath: .spec.action
      name: Action
      type: string
    - jsonPath: .spec.requester.username
      name: Requester
      type: string
    - jsonPath: .status.result
      name: Result
      type: string
    - jsonPath: .status.message
      name: Message
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Asks the driftgate server to record something in a stack's ledger.
        properties:
          spec:
            description: Asks the driftgate server to record something in a stack's ledger.
            properties:
              action:
                enum:
                - acknowledge
                - adopt
                - release
                - release-all
                - run
                - rollback
                - finish
                - images
                type: string
              deploy:
                description: The deploy to roll back.
                format: uint64
                minimum: 0.0
                nullable: true
                type: integer
              images:
                description: The before-images to hand over.
                nullable: true
                properties:
                  after:
                    description: The name of the last piece that the requester has.
                    maxLength: 253
                    type: string
                  deploy:
                    format: uint64
                    minimum: 0.0
                    type: integer
                  key:
                    description: The X25519 public key to seal them to, in base64.
                    maxLength: 44
                    minLength: 44
                    type: string
                required:
                - deploy
                - key
                type: object
              objects:
                description: What to adopt or release.
                items:
                  properties:
                    apiVersion:
                      maxLength: 317
                      minLength: 1
                      type: string
                    kind:
                      maxLength: 63
                      minLength: 1
                      type: string
                    name:
                      maxLength: 512
                      minLength: 1
                      type: string
                    namespace:
                      maxLength: 63
                      minLength: 1
                      nullable: true
                      type: string
                    part:
                      description: >-
                        Adopts only the fields that the tool holds, as for a patch of someone else's
                        object.
                      type: boolean
                    uid:
                      description: If set, another object of the same name will not do.
                      maxLength: 128
                      type: string
                  required:
                  - apiVersion
                  - kind
                  - name
                  type: object
                maxItems: 200
                minItems: 1
                type: array
              requester:
                description: >-
                  Who asks, as `kubectl auth whoami` says. It must be one of the stack's
                  deployers.
                properties:
                  groups:
                    default: []
                    items:
                      type: string
                    type: array
                  username:
                    default: ""
                    type: string
                type: object
              runner:
                description: The process that opens, or holds, the stack's Lease.
                nullable: true
                properties:
                  checking:
                    description: It has yet to start its command, and its deploy gets a number only if it does.
                    type: boolean
                  commit:
                    description: The commit that is being deployed.
                    maxLength: 128
                    nullable: true
                    type: string
                  host:
                    maxLength: 255
                    type: string
                  id:
                    description: Random. It is the `holderIdentity` of the stack's Lease.
                    maxLength: 64
                    minLength: 16
                    type: string
                  leaseSeconds:
                    description: How long it may be silent before it is taken for dead.
                    format: uint32
                    maximum: 3600.0
                    minimum: 2.0
                    type: integer
                  link:
                    description: The CI job.
                    maxLength: 1024
                    nullable: true
                    type: string
                  release:
                    description: The Helm release that its command addresses, as `NAMESPACE/NAME`.
                    maxLength: 320
                    nullable: true
                    type: string
                  revision:
                    description: >-
                      That release's latest revision before its command, if that is to install or
                      upgrade it.
                    format: uint32
                    minimum: 0.0
                    nullable: true
                    type: integer
                  shared:
                    description: The stack owns objects that are not in its command's state.
                    type: boolean
                  started:
                    description: When it began, by its own clock.
                    format: date-time
                    type: string
                  wrapped:
                    description: Its command is a wrapper around a known tool, which it may never start.
                    type: boolean
                required:
                - host
                - id
                - leaseSeconds
                - started
                type: object
              stack:
                description: The name of the `GuardedStack`.
                maxLength: 63
                minLength: 1
                type: string
              succeeded:
                description: How the run or the rollback ended.
                nullable: true
                type: boolean
              through:
                description: The seq up to which the tool's state was checked and found to agree.
                format: uint64
                minimum: 0.0
                nullable: true
                type: integer
            required:
            - action
            - requester
            - stack
            type: object
            x-kubernetes-validations:
            - message: acknowledge needs through, and no other action takes it
              rule: (self.action == 'acknowledge') == has(self.through)
            - message: adopt and release need objects, and no other action takes them
              rule: (self.action in ['adopt', 'release']) == has(self.objects)
            - message: run, rollback and finish need runner, and no other action takes it
              rule: (self.action in ['run', 'rollback', 'finish']) == has(self.runner)
            - message: rollback needs deploy
              rule: self.action != 'rollback' || has(self.deploy)
            - message: finish needs succeeded, and no other action takes it
              rule: (self.action == 'finish') == has(self.succeeded)
            - message: the action images needs images, and no other action takes them
              rule: (self.action == 'images') == has(self.images)
          status:
            description: It is written once, when what was done is in effect.
            nullable: true
            properties:
              changed:
                default: 0
                description: How many objects were adopted or released.
                format: uint64
                minimum: 0.0
                type: integer
              deploy:
                description: The deploy that the requester now holds, or that is in its way.
                format: uint64
                minimum: 0.0
                nullable: true
                type: integer
              message:
                type: string
              result:
                enum:
                - Done
                - Refused
                - Failed
                - Busy
                type: string
              sealed:
                description: A page of before-images, which only the requester can open.
                nullable: true
                type: string
              skipped:
                description: Each of the others, and why it was left as it was.
                items:
                  type: string
                type: array
              unchanged:
                default: 0
                description: How many stood as was asked already.
                format: uint64
                minimum: 0.0
                type: integer
              until:
                description: When the grant ends.
                format: date-time
                nullable: true
                type: string
              warning:
                description: What else the requester should know.
                nullable: true
                type: string
            required:
            - message
            - result
            type: object
        required:
        - spec
        title: StackRequest
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  labels:
    app.kubernetes.io/name: driftgate
  name: breakglasses.driftgate.dev
spec:
  group: driftgate.dev
  names:
    kind: BreakGlass
    plural: breakglasses
    singular: breakglass
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.stack
      name: Stack
      type: string
    - jsonPath: .spec.requester.username
      name: Requester
      type: string
    - jsonPath: .status.result
      name: Result
      type: string
    - jsonPath: .status.until
      name: Until
      type: string
    - jsonPath: .spec.reason
      name: Reason
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          Lets its requester edit a stack's objects by hand for a while. Deleting it ends
          the grant.
        properties:
          spec:
            description: >-
              Lets its requester edit a stack's objects by hand for a while. Deleting it ends
              the grant.
            properties:
              duration:
                description: |-
                  How long the grant lasts, from this object's creation. It replaces the requester's earlier
                  one, so `0s` ends that.
                pattern: >-
                  ^([0-9]{1,5}h([0-9]{1,6}m)?([0-9]{1,8}s)?|[0-9]{1,6}m([0-9]{1,8}s)?|[0-9]{1,8}s)$
                type: string
              reason:
                description: Why. It is recorded with each change.
                maxLength: 256
                minLength: 1
                pattern: \S
                type: string
              requester:
                description: >-
                  Who asks, as `kubectl auth whoami` says. It must be among the stack's
                  `breakGlass.subjects`.
                properties:
                  groups:
                    default: []
                    items:
                      type: string
                    type: array
                  username:
                    default: ""
                    type: string
                type: object
              stack:
                description: The name of the `GuardedStack`.
                maxLength: 63
                minLength: 1
                type: string
            required:
            - duration
            - reason
            - requester
            - stack
            type: object
          status:
            description: It is written once, when what was done is in effect.
            nullable: true
            properties:
              changed:
                default: 0
                description: How many objects were adopted or released.
                format: uint64
                minimum: 0.0
                type: integer
              deploy:
                description: The deploy that the requester now holds, or that is in its way.
                format: uint64
                minimum: 0.0
                nullable: true
                type: integer
              message:
                type: string
              result:
                enum:
                - Done
                - Refused
                - Failed
                - Busy
                type: string
              sealed:
                description: A page of before-images, which only the requester can open.
                nullable: true
                type: string
              skipped:
                description: Each of the others, and why it was left as it was.
                items:
                  type: string
                type: array
              unchanged:
                default: 0
                description: How many stood as was asked already.
                format: uint64
                minimum: 0.0
                type: integer
              until:
                description: When the grant ends.
                format: date-time
                nullable: true
                type: string
              warning:
                description: What else the requester should know.
                nullable: true
                type: string
            required:
            - message
            - result
            type: object
        required:
        - spec
        title: BreakGlass
        type: object
    served: true
    storage: true
    subresources:
      status: {}
