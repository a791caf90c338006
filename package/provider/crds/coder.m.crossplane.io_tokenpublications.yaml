---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.20.1
  name: tokenpublications.coder.m.crossplane.io
spec:
  group: coder.m.crossplane.io
  names:
    categories:
    - crossplane
    - coder
    kind: TokenPublication
    listKind: TokenPublicationList
    plural: tokenpublications
    singular: tokenpublication
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: READY
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].reason
      name: REASON
      type: string
    - jsonPath: .spec.secretName
      name: SECRET
      type: string
    - jsonPath: .status.tokenID
      name: TOKEN-ID
      type: string
    - jsonPath: .status.expiresAt
      name: EXPIRES
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: AGE
      type: date
    - jsonPath: .status.conditions[?(@.type=='Healthy')].message
      name: MESSAGE
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A TokenPublication keeps the current token of an OperatorToken
          in a Secret. Use it for a second Secret, or for a Secret with additional
          keys. A ControlPlane composes one, so that its Secret keeps its name when
          the database moves.
        properties:
          apiVersion:
            description: 'APIVersion defines the versioned schema of this representation
              of an object. Servers should convert recognized schemas to the latest
              internal value, and may reject unrecognized values. More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources'
            type: string
          kind:
            description: 'Kind is a string value representing the REST resource this
              object represents. Servers may infer this from the endpoint the client
              submits requests to. Cannot be updated. In CamelCase. More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds'
            type: string
          metadata:
            type: object
          spec:
            description: Which token to publish, and in which Secret.
            properties:
              secretName:
                description: The name of the Secret. If you change it, the old Secret
                  is kept up to date for the length of the OperatorToken's overlap.
                maxLength: 253
                type: string
                x-kubernetes-validations:
                - message: 'must be a Kubernetes name: lower-case letters, digits,
                    hyphens and dots'
                  rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
              secretTemplate:
                description: Labels, annotations and further keys for the Secret.
                properties:
                  annotations:
                    additionalProperties:
                      description: An AnnotationValue is the value of an annotation.
                      maxLength: 2048
                      type: string
                    description: Annotations to add.
                    maxProperties: 64
                    type: object
                    x-kubernetes-validations:
                    - message: keys under coder.crossplane.io/ are reserved
                      rule: self.all(k, !k.startsWith('coder.crossplane.io/'))
                    - message: each key must be an annotation key, such as note or
                        example.org/note
                      rule: self.all(k, !format.qualifiedName().validate(k).hasValue())
                  data:
                    additionalProperties:
                      description: A DataTemplate is the template for one key of a
                        published Secret.
                      maxLength: 8192
                      type: string
                    description: Keys to add. A value can use the placeholders {{.token}},
                      {{.tokenID}}, {{.url}} and {{.deploymentID}}. Add the function
                      toJson to get a quoted string.
                    maxProperties: 32
                    type: object
                  labels:
                    additionalProperties:
                      description: A LabelValue is the value of a label.
                      maxLength: 63
                      type: string
                      x-kubernetes-validations:
                      - message: must be letters, digits, -, _ and ., and start and
                          end with a letter or digit
                        rule: self.matches('^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$')
                    description: Labels to add. An OperatorToken also puts them on
                      the Secret of each token.
                    maxProperties: 64
                    type: object
                    x-kubernetes-validations:
                    - message: keys under coder.crossplane.io/ are reserved
                      rule: self.all(k, !k.startsWith('coder.crossplane.io/'))
                    - message: each key must be a label key, such as team or example.org/team
                      rule: self.all(k, !format.qualifiedName().validate(k).hasValue())
                type: object
              tokenRef:
                description: The OperatorToken, in the same namespace. If you change
                  it, the Secret keeps getting the earlier OperatorToken's token until
                  the new OperatorToken is ready.
                properties:
                  name:
                    description: The OperatorToken's name.
                    maxLength: 253
                    type: string
                    x-kubernetes-validations:
                    - message: 'must be a Kubernetes name: lower-case letters, digits,
                        hyphens and dots'
                      rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                required:
                - name
                type: object
            required:
            - secretName
            - tokenRef
            type: object
          status:
            default:
              observedGeneration: -1
            description: Which token is in the Secret.
            properties:
              conditions:
                description: Conditions of the resource.
                items:
                  description: A Condition that may apply to a resource.
                  properties:
                    lastTransitionTime:
                      description: LastTransitionTime is the last time this condition
                        transitioned from one status to another.
                      format: date-time
                      pattern: ^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)$
                      type: string
                    message:
                      description: A Message containing details about this condition's
                        last transition from one status to another, if any.
                      type: string
                    observedGeneration:
                      description: ObservedGeneration represents the .metadata.generation
                        that the condition was set based upon. For instance, if .metadata.generation
                        is currently 12, but the .status.conditions[x].observedGeneration
                        is 9, the condition is out of date with respect to the current
                        state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: A Reason for this condition's last transition from
                        one status to another.
                      type: string
                    status:
                      description: Status of this condition; is it currently True,
                        False, or Unknown?
                      type: string
                    type:
                      description: Type of this condition. At most one of each condition
                        type may apply to a resource at any point in time.
                      type: string
                  required:
                  - lastTransitionTime
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              deploymentID:
                description: The Coder deployment that the published token belongs
                  to.
                type: string
              expiresAt:
                description: When the published token expires.
                format: date-time
                pattern: ^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)$
                type: string
              observedGeneration:
                description: The metadata.generation that this status is about. It
                  is -1 until the provider first reports, so that tools such as Flux
                  wait for that.
                format: int64
                type: integer
              repeatsTokenProblem:
                description: True while the condition Healthy only repeats a problem
                  of the OperatorToken. The warning and the alert are then the OperatorToken's.
                type: boolean
              secretName:
                description: The Secret that has the token. It stays at the earlier
                  name while someone else's Secret has the name in the spec.
                type: string
              secretUID:
                description: The UID of that Secret.
                type: string
              tokenID:
                description: The ID of the published token. Absent if that token is
                  no longer valid.
                type: string
              tokenName:
                description: The OperatorToken whose token is in the Secret. After
                  tokenRef changes, it differs until the new OperatorToken is ready.
                type: string
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
