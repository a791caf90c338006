---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.20.1
  name: tokenconsumers.coder.m.crossplane.io
spec:
  group: coder.m.crossplane.io
  names:
    categories:
    - crossplane
    - coder
    kind: TokenConsumer
    listKind: TokenConsumerList
    plural: tokenconsumers
    singular: tokenconsumer
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: READY
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].reason
      name: REASON
      type: string
    - jsonPath: .status.appliedTokenID
      name: TOKEN-ID
      type: string
    - jsonPath: .spec.workloadRef.kind
      name: KIND
      type: string
    - jsonPath: .spec.workloadRef.name
      name: WORKLOAD
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: AGE
      type: date
    - jsonPath: .status.conditions[?(@.type=='Ready')].message
      name: MESSAGE
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A TokenConsumer restarts a workload's pods when its Secret changes,
          and keeps the old token valid until the last old pod is gone. With a podSelector
          it restarts nothing.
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
            description: The Secret, and the workload or the pods that read it.
            properties:
              podSelector:
                description: The pods that read the Secret. A replaced token stays
                  valid while a pod that may have read it is pending or running. Nothing
                  is restarted.
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements.
                      The requirements are ANDed.
                    items:
                      description: A label selector requirement is a selector that
                        contains values, a key, and an operator that relates the key
                        and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies
                            to.
                          type: string
                        operator:
                          description: operator represents a key's relationship to
                            a set of values. Valid operators are In, NotIn, Exists
                            and DoesNotExist.
                          type: string
                        values:
                          description: values is an array of string values. If the
                            operator is In or NotIn, the values array must be non-empty.
                            If the operator is Exists or DoesNotExist, the values
                            array must be empty. This array is replaced during a strategic
                            merge patch.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: matchLabels is a map of {key,value} pairs. A single
                      {key,value} in the matchLabels map is equivalent to an element
                      of matchExpressions, whose key field is "key", the operator
                      is "In", and the values array contains only "value". The requirements
                      are ANDed.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              secretRef:
                description: The published Secret that the workload reads.
                properties:
                  name:
                    description: The Secret's name.
                    maxLength: 253
                    type: string
                    x-kubernetes-validations:
                    - message: 'must be a Kubernetes name: lower-case letters, digits,
                        hyphens and dots'
                      rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                required:
                - name
                type: object
              workloadRef:
                description: The workload to restart, in the same namespace. Set either
                  this or podSelector.
                properties:
                  apiVersion:
                    default: apps/v1
                    description: The workload's API version. The default is apps/v1.
                      A Rollout needs argoproj.io/v1alpha1.
                    enum:
                    - apps/v1
                    - argoproj.io/v1alpha1
                    type: string
                  kind:
                    description: The workload's kind.
                    enum:
                    - Deployment
                    - StatefulSet
                    - DaemonSet
                    - Rollout
                    type: string
                  name:
                    description: The workload's name.
                    maxLength: 253
                    type: string
                    x-kubernetes-validations:
                    - message: 'must be a Kubernetes name: lower-case letters, digits,
                        hyphens and dots'
                      rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                required:
                - kind
                - name
                type: object
                x-kubernetes-validations:
                - message: a Rollout needs apiVersion argoproj.io/v1alpha1, and the
                    other kinds apps/v1
                  rule: '!has(self.kind) || (self.kind == ''Rollout'') == (self.apiVersion
                    != ''apps/v1'')'
            required:
            - secretRef
            type: object
            x-kubernetes-validations:
            - message: set either workloadRef or podSelector
              rule: has(self.workloadRef) != has(self.podSelector)
          status:
            default:
              observedGeneration: -1
            description: Which token the workload runs with.
            properties:
              appliedTokenID:
                description: The ID of the last token that the workload rolled out
                  completely.
                type: string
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
              observedGeneration:
                description: The metadata.generation that this status is about. It
                  is -1 until the provider first reports, so that tools such as Flux
                  wait for that.
                format: int64
                type: integer
            type: object
        required:
        - spec
        type: object
    served: true
    storage: true
    subresources:
      status: {}
