# Generated from apis/controlplane by `make generate`. DO NOT EDIT.
apiVersion: apiextensions.crossplane.io/v2
kind: CompositeResourceDefinition
metadata:
  name: controlplanes.coder.crossplane.io
spec:
  defaultCompositionRef:
    name: coder-token
  group: coder.crossplane.io
  names:
    categories:
    - coder
    kind: ControlPlane
    listKind: ControlPlaneList
    plural: controlplanes
    singular: controlplane
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.user.name
      name: USER
      type: string
    - jsonPath: .status.operatorTokenSecretRef.name
      name: SECRET
      type: string
    - jsonPath: .status.expiresAt
      name: EXPIRES
      type: string
    - jsonPath: .status.conditions[?(@.type=='OperatorAccessReady')].reason
      name: REASON
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=='Healthy')].status
      name: HEALTHY
      priority: 1
      type: string
    - jsonPath: .status.operatorTokenID
      name: TOKEN-ID
      priority: 1
      type: string
    - jsonPath: .status.deploymentID
      name: DEPLOYMENT
      priority: 1
      type: string
    - jsonPath: .status.renewalTime
      name: RENEWS
      priority: 1
      type: string
    - jsonPath: .status.user.roles
      name: ROLES
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=='OperatorAccessReady')].message
      name: MESSAGE
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=='Healthy')].message
      name: PROBLEM
      priority: 1
      type: string
    name: v1alpha1
    referenceable: true
    schema:
      openAPIV3Schema:
        description: A ControlPlane publishes a token for whichever Coder database
          a Secret points to. When the Secret points to another Coder deployment,
          it publishes a token for that one, and revokes the old token.
        properties:
          spec:
            description: Coder's database, and the token that is wanted. With only
              database set, the token belongs to an owner of the site.
            properties:
              database:
                description: How to reach Coder's database. Set either this or providerConfigRef.
                properties:
                  caSecretRef:
                    description: The Secret with the certificate authorities that
                      may sign the server's certificate. The default key is ca.crt.
                    properties:
                      key:
                        description: The key to read.
                        maxLength: 253
                        type: string
                      name:
                        description: The Secret's name.
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: 'must be a Kubernetes name: lower-case letters,
                            digits, hyphens and dots'
                          rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                    required:
                    - name
                    type: object
                  clientCertSecretRef:
                    description: The Secret with a client certificate, in the keys
                      tls.crt and tls.key.
                    properties:
                      name:
                        description: The Secret's name.
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: 'must be a Kubernetes name: lower-case letters,
                            digits, hyphens and dots'
                          rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                    required:
                    - name
                    type: object
                  host:
                    description: The server's name or IP address. It overrides the
                      Secret. If host or port differs from the Secret, the password
                      is never sent in clear text.
                    maxLength: 253
                    type: string
                    x-kubernetes-validations:
                    - message: must be a host name or an IP address, such as postgres
                        or db.example.org; the port has a field of its own
                      rule: self.matches('^[A-Za-z0-9_][-A-Za-z0-9_.]*$') || isIP(self)
                  name:
                    description: The database's name. It overrides the Secret. If
                      neither sets it, it is the Secret's user name.
                    maxLength: 63
                    type: string
                  passwordKey:
                    description: The key of the Secret that has the password, whatever
                      it is called. It overrides the password in a connection string.
                    maxLength: 253
                    type: string
                  port:
                    description: The server's port. It overrides the Secret. If neither
                      sets it, it is 5432.
                    format: int32
                    maximum: 65535
                    minimum: 1
                    type: integer
                  retiredAddresses:
                    description: Earlier addresses of the database whose servers are
                      gone for good, each as host:port/name. If such an address does
                      not answer, the provider gives up revoking tokens there.
                    items:
                      maxLength: 2400
                      type: string
                      x-kubernetes-validations:
                      - message: must be host:port/name, such as db.example.org:5432/coder
                        rule: self.matches('^[^/@[:space:]]+:[0-9]{1,5}/.+$')
                    maxItems: 32
                    type: array
                    x-kubernetes-list-type: atomic
                  secretRef:
                    description: The Secret with the connection string. If no key
                      is given, the provider tries the keys url and uri, and then
                      separate keys for host, port, user and password.
                    properties:
                      key:
                        description: The key to read.
                        maxLength: 253
                        type: string
                      name:
                        description: The Secret's name.
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: 'must be a Kubernetes name: lower-case letters,
                            digits, hyphens and dots'
                          rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                    required:
                    - name
                    type: object
                  sslMode:
                    description: PostgreSQL's sslmode. It overrides the Secret. If
                      neither sets it, it is require, as it is for Coder. That mode
                      encrypts, but checks the server's certificate only if a certificate
                      authority is given, as in caSecretRef.
                    enum:
                    - disable
                    - allow
                    - prefer
                    - require
                    - verify-ca
                    - verify-full
                    type: string
                  user:
                    description: The database role to log in as. It overrides the
                      Secret.
                    maxLength: 253
                    type: string
                required:
                - secretRef
                type: object
              operatorAccess:
                default: {}
                description: The token, and who uses it. If this is empty or left
                  out, a token is still issued, and may do all that its user may.
                  That user is crossplane-operator, an owner of the site. Under a
                  ClusterProviderConfig, it is the user of the namespace's grant instead.
                properties:
                  consumers:
                    description: Workloads that read the Secret. Each gets a TokenConsumer,
                      which keeps a replaced token valid while its pods may use it.
                      A workload that you give by kind and name is also restarted
                      for each new token. Pods that you give by podSelector are not.
                    items:
                      description: A WorkloadReference names a workload in the same
                        namespace.
                      properties:
                        apiVersion:
                          default: apps/v1
                          description: The workload's API version. The default is
                            apps/v1. A Rollout needs argoproj.io/v1alpha1.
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
                          - message: 'must be a Kubernetes name: lower-case letters,
                              digits, hyphens and dots'
                            rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                        podSelector:
                          description: The pods that read the Secret, instead of a
                            kind. A replaced token stays valid while they may use
                            it, and nothing is restarted. If you also set name, editing
                            the selector keeps the TokenConsumer and its holds.
                          properties:
                            matchExpressions:
                              description: matchExpressions is a list of label selector
                                requirements. The requirements are ANDed.
                              items:
                                description: A label selector requirement is a selector
                                  that contains values, a key, and an operator that
                                  relates the key and values.
                                properties:
                                  key:
                                    description: key is the label key that the selector
                                      applies to.
                                    type: string
                                  operator:
                                    description: operator represents a key's relationship
                                      to a set of values. Valid operators are In,
                                      NotIn, Exists and DoesNotExist.
                                    type: string
                                  values:
                                    description: values is an array of string values.
                                      If the operator is In or NotIn, the values array
                                      must be non-empty. If the operator is Exists
                                      or DoesNotExist, the values array must be empty.
                                      This array is replaced during a strategic merge
                                      patch.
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
                              description: matchLabels is a map of {key,value} pairs.
                                A single {key,value} in the matchLabels map is equivalent
                                to an element of matchExpressions, whose key field
                                is "key", the operator is "In", and the values array
                                contains only "value". The requirements are ANDed.
                              type: object
                          type: object
                          x-kubernetes-map-type: atomic
                      type: object
                      x-kubernetes-validations:
                      - message: set either kind and name, or podSelector
                        rule: 'has(self.podSelector) ? !has(self.kind) : has(self.kind)
                          && has(self.name)'
                      - message: a Rollout needs apiVersion argoproj.io/v1alpha1,
                          and the other kinds apps/v1
                        rule: '!has(self.kind) || (self.kind == ''Rollout'') == (self.apiVersion
                          != ''apps/v1'')'
                    maxItems: 64
                    type: array
                    x-kubernetes-list-type: atomic
                  disabled:
                    default: false
                    description: If true, every token is revoked and the Secret is
                      removed. The default is false.
                    type: boolean
                  generatedTokenSecretName:
                    description: The name of the published Secret. The default is
                      the ControlPlane's name followed by -operator-token.
                    maxLength: 253
                    type: string
                    x-kubernetes-validations:
                    - message: 'must be a Kubernetes name: lower-case letters, digits,
                        hyphens and dots'
                      rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)*$')
                  managementPolicies:
                    default:
                    - '*'
                    description: What the provider may do, as on an OperatorToken.
                      With the default, ["*"], it mints, renews and revokes. With
                      [Observe, Create, Update], deleting the ControlPlane leaves
                      its tokens valid.
                    items:
                      description: A ManagementAction represents an action that the
                        Crossplane controllers can take on an external resource.
                      enum:
                      - Observe
                      - Create
                      - Update
                      - Delete
                      - LateInitialize
                      - '*'
                      type: string
                    maxItems: 6
                    type: array
                    x-kubernetes-list-type: atomic
                    x-kubernetes-validations:
                    - message: must be ['*'], [Observe], [] or contain all of Observe,
                        Create and Update
                      rule: self.all(p, p == '*') || self.all(p, p == 'Observe') ||
                        (!('*' in self) && 'Observe' in self && 'Create' in self &&
                        'Update' in self)
                  secretTemplate:
                    description: Labels, annotations and further keys for the published
                      Secret.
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
                        - message: each key must be an annotation key, such as note
                            or example.org/note
                          rule: self.all(k, !format.qualifiedName().validate(k).hasValue())
                      data:
                        additionalProperties:
                          description: A DataTemplate is the template for one key
                            of a published Secret.
                          maxLength: 8192
                          type: string
                        description: Keys to add. A value can use the placeholders
                          {{.token}}, {{.tokenID}}, {{.url}} and {{.deploymentID}}.
                          Add the function toJson to get a quoted string.
                        maxProperties: 32
                        type: object
                      labels:
                        additionalProperties:
                          description: A LabelValue is the value of a label.
                          maxLength: 63
                          type: string
                          x-kubernetes-validations:
                          - message: must be letters, digits, -, _ and ., and start
                              and end with a letter or digit
                            rule: self.matches('^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$')
                        description: Labels to add. An OperatorToken also puts them
                          on the Secret of each token.
                        maxProperties: 64
                        type: object
                        x-kubernetes-validations:
                        - message: keys under coder.crossplane.io/ are reserved
                          rule: self.all(k, !k.startsWith('coder.crossplane.io/'))
                        - message: each key must be a label key, such as team or example.org/team
                          rule: self.all(k, !format.qualifiedName().validate(k).hasValue())
                    type: object
                  token:
                    default:
                      duration: 168h
                    description: What the token may do, and how long it lives. By
                      default it lives for 7 days, and may do all that its user may.
                      Without a user, that is an owner of the site, or under a ClusterProviderConfig
                      the user of the namespace's grant.
                    properties:
                      allowList:
                        default:
                        - '*:*'
                        description: The Coder resources that the token may access,
                          each as type:UUID. Either part may be *. The default, *:*,
                          limits nothing. A change rotates the token.
                        items:
                          maxLength: 100
                          type: string
                          x-kubernetes-validations:
                          - message: must be type:UUID, such as template:* or *:*
                            rule: self.matches('^([*]|[a-z][a-z0-9_]*):([*]|[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12})$')
                        maxItems: 128
                        minItems: 1
                        type: array
                        x-kubernetes-list-type: atomic
                      duration:
                        default: 168h
                        description: How long each token lives, from 30s to 3650d.
                          The default is 168h, which is 7 days. The units are s, m,
                          h, d, w, and y for 365 days. A grant's maxDuration can shorten
                          it. Using a token does not extend its life.
                        maxLength: 32
                        type: string
                        x-kubernetes-validations:
                        - message: must be a duration such as 30d, 720h, 1h30m or
                            90s
                          rule: size(self) > 0 && self.matches('^([0-9]{1,2}y)?([0-9]{1,3}w)?([0-9]{1,4}d)?([0-9]{1,5}([.][0-9]+)?h)?([0-9]{1,7}([.][0-9]+)?m)?([0-9]{1,9}([.][0-9]+)?s)?([0-9]{1,6}ms)?$')
                      otherKeys:
                        description: What happens to the user's keys that no OperatorToken
                          minted, such as sessions and workspaces' keys. By default,
                          revokeAt also revokes those created up to its time, and
                          deleting the user's last OperatorToken revokes all but those
                          of running workspaces. With Revoke, the deletion ends those
                          of running workspaces too, and waits until all are gone.
                          With Keep, both revokeAt and a deletion leave them valid.
                        enum:
                        - Keep
                        - Revoke
                        type: string
                      overlap:
                        description: How long a replaced token stays valid after the
                          new one is published. A hold keeps it valid for longer.
                          The default is 24h, or half of renewBefore if that is less.
                        maxLength: 32
                        type: string
                        x-kubernetes-validations:
                        - message: must be a duration such as 30d, 720h, 1h30m or
                            90s
                          rule: size(self) > 0 && self.matches('^([0-9]{1,2}y)?([0-9]{1,3}w)?([0-9]{1,4}d)?([0-9]{1,5}([.][0-9]+)?h)?([0-9]{1,7}([.][0-9]+)?m)?([0-9]{1,9}([.][0-9]+)?s)?([0-9]{1,6}ms)?$')
                      renewBefore:
                        description: How long before its expiry a token is replaced.
                          The default is a third of duration.
                        maxLength: 32
                        type: string
                        x-kubernetes-validations:
                        - message: must be a duration such as 30d, 720h, 1h30m or
                            90s
                          rule: size(self) > 0 && self.matches('^([0-9]{1,2}y)?([0-9]{1,3}w)?([0-9]{1,4}d)?([0-9]{1,5}([.][0-9]+)?h)?([0-9]{1,7}([.][0-9]+)?m)?([0-9]{1,9}([.][0-9]+)?s)?([0-9]{1,6}ms)?$')
                      revokeAt:
                        description: A time such as 2027-01-31T09:00:00Z. When it
                          comes, the provider revokes every token created up to then,
                          even a held one, and publishes a new token. It also ends
                          the user's other keys, as otherKeys says. Removing the field
                          afterwards undoes nothing.
                        maxLength: 40
                        type: string
                        x-kubernetes-validations:
                        - message: must be a time such as 2027-01-31T09:00:00Z or
                            2027-01-31T10:00:00+01:00
                          rule: self.matches('^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}([.][0-9]+)?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$')
                            && !format.datetime().validate(self).hasValue()
                      rotateAt:
                        description: A time such as 2027-01-31T09:00:00Z. When it
                          comes, the provider replaces any token created up to then.
                          The old token stays valid for the overlap, and for as long
                          as something holds it.
                        maxLength: 40
                        type: string
                        x-kubernetes-validations:
                        - message: must be a time such as 2027-01-31T09:00:00Z or
                            2027-01-31T10:00:00+01:00
                          rule: self.matches('^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}([.][0-9]+)?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$')
                            && !format.datetime().validate(self).hasValue()
                      scopes:
                        default:
                        - coder:all
                        description: 'The Coder API key scopes that limit what the
                          token may do. The default, coder:all, limits nothing: the
                          token may do all that its user may. A change rotates the
                          token.'
                        items:
                          maxLength: 64
                          minLength: 1
                          type: string
                        maxItems: 128
                        minItems: 1
                        type: array
                        x-kubernetes-list-type: atomic
                      user:
                        description: The Coder user that the token acts as. Under
                          a ProviderConfig or a ControlPlane's own database, leaving
                          it out gives crossplane-operator, an owner of the site.
                          Under a ClusterProviderConfig, leave it out or give only
                          its name to get the user of the namespace's grant. Changing
                          its name rotates the token. Changing its roles or organizations
                          changes the user in Coder, once all the user's OperatorTokens
                          ask for the same.
                        properties:
                          name:
                            default: crossplane-operator
                            description: The username. The default is crossplane-operator.
                              Resources that give the same name share one Coder user.
                            maxLength: 32
                            type: string
                            x-kubernetes-validations:
                            - message: must be letters and digits, with single hyphens
                                between them
                              rule: self.matches('^[a-zA-Z0-9]+(-[a-zA-Z0-9]+)*$')
                            - message: me, new, create and prebuilds are reserved
                                by Coder
                              rule: '!(self.lowerAscii() in [''me'', ''new'', ''create'',
                                ''prebuilds''])'
                          organizations:
                            default:
                            - name: default
                            description: The organizations that the user is a member
                              of. By default it is a plain member of Coder's default
                              organization.
                            items:
                              description: A Membership makes a user a member of one
                                organization.
                              properties:
                                name:
                                  description: The organization's name. "default"
                                    is Coder's default organization.
                                  maxLength: 64
                                  minLength: 1
                                  type: string
                                roles:
                                  description: Roles in the organization, such as
                                    organization-admin. Without any, the user is a
                                    plain member.
                                  items:
                                    maxLength: 64
                                    minLength: 1
                                    type: string
                                  maxItems: 16
                                  type: array
                                  x-kubernetes-list-type: atomic
                              required:
                              - name
                              type: object
                            maxItems: 32
                            type: array
                            x-kubernetes-list-type: atomic
                          roles:
                            description: Site-wide roles, such as owner, template-admin,
                              user-admin or auditor. Write [] for a plain member.
                              The field is required, except in a token that takes
                              its user from a grant.
                            items:
                              maxLength: 64
                              minLength: 1
                              type: string
                            maxItems: 16
                            type: array
                            x-kubernetes-list-type: atomic
                          type:
                            description: A System user, the default, is hidden in
                              Coder and cannot run coder login. A Regular user is
                              an ordinary account whose password nobody knows. A user's
                              type cannot change.
                            enum:
                            - System
                            - Regular
                            type: string
                        type: object
                    type: object
                    x-kubernetes-validations:
                    - fieldPath: .duration
                      message: duration must be at least 30s
                      rule: '!self.duration.matches(''^([0-9]{1,2}y)?([0-9]{1,3}w)?([0-9]{1,4}d)?([0-9]{1,5}([.][0-9]+)?h)?([0-9]{1,7}([.][0-9]+)?m)?([0-9]{1,9}([.][0-9]+)?s)?([0-9]{1,6}ms)?$'')
                        || ((int(''0'' + self.duration.find(''[0-9]+y'').replace(''y'',
                        '''')) * 365 + int(''0'' + self.duration.find(''[0-9]+w'').replace(''w'',
                        '''')) * 7 + int(''0'' + self.duration.find(''[0-9]+d'').replace(''d'',
                        ''''))) * 86400 + duration(''0s'' + self.duration.find(''[0-9.]+[hms].*'')).getSeconds())
                        >= 30'
                    - fieldPath: .duration
                      message: duration must be at most 3650d
                      rule: '!self.duration.matches(''^([0-9]{1,2}y)?([0-9]{1,3}w)?([0-9]{1,4}d)?([0-9]{1,5}([.][0-9]+)?h)?([0-9]{1,7}([.][0-9]+)?m)?([0-9]{1,9}([.][0-9]+)?s)?([0-9]{1,6}ms)?$'')
                        || ((int(''0'' + self.duration.find(''[0-9]+y'').replace(''y'',
                        '''')) * 365 + int(''0'' + self.duration.find(''[0-9]+w'').replace(''w'',
                        '''')) * 7 + int(''0'' + self.duration.find(''[0-9]+d'').replace(''d'',
                        ''''))) * 86400 + duration(''0s'' + self.duration.find(''[0-9.]+[hms].*'')).getSeconds())
                        <= 3650 * 86400'
                    - fieldPath: .renewBefore
                      message: renewBefore must be at least 1s
                      rule: '!has(self.renewBefore) || !self.renewBefore.matches(''^([0-9]{1,2}y)?([0-9]{1,3}w)?([0-9]{1,4}d)?([0-9]{1,5}([.][0-9]+)?h)?([0-9]{1,7}([.][0-9]+)?m)?([0-9]{1,9}([.][0-9]+)?s)?([0-9]{1,6}ms)?$'')
                        || ((int(''0'' + self.renewBefore.find(''[0-9]+y'').replace(''y'',
                        '''')) * 365 + int(''0'' + self.renewBefore.find(''[0-9]+w'').replace(''w'',
                        '''')) * 7 + int(''0'' + self.renewBefore.find(''[0-9]+d'').replace(''d'',
                        ''''))) * 86400 + duration(''0s'' + self.renewBefore.find(''[0-9.]+[hms].*'')).getSeconds())
                        >= 1'
                    - fieldPath: .renewBefore
                      message: renewBefore must be shorter than duration
                      rule: '!has(self.renewBefore) || !self.renewBefore.matches(''^([0-9]{1,2}y)?([0-9]{1,3}w)?([0-9]{1,4}d)?([0-9]{1,5}([.][0-9]+)?h)?([0-9]{1,7}([.][0-9]+)?m)?([0-9]{1,9}([.][0-9]+)?s)?([0-9]{1,6}ms)?$'')
                        || !self.duration.matches(''^([0-9]{1,2}y)?([0-9]{1,3}w)?([0-9]{1,4}d)?([0-9]{1,5}([.][0-9]+)?h)?([0-9]{1,7}([.][0-9]+)?m)?([0-9]{1,9}([.][0-9]+)?s)?([0-9]{1,6}ms)?$'')
                        || ((int(''0'' + self.renewBefore.find(''[0-9]+y'').replace(''y'',
                        '''')) * 365 + int(''0'' + self.renewBefore.find(''[0-9]+w'').replace(''w'',
                        '''')) * 7 + int(''0'' + self.renewBefore.find(''[0-9]+d'').replace(''d'',
                        ''''))) * 86400 + duration(''0s'' + self.renewBefore.find(''[0-9.]+[hms].*'')).getSeconds())
                        < ((int(''0'' + self.duration.find(''[0-9]+y'').replace(''y'',
                        '''')) * 365 + int(''0'' + self.duration.find(''[0-9]+w'').replace(''w'',
                        '''')) * 7 + int(''0'' + self.duration.find(''[0-9]+d'').replace(''d'',
                        ''''))) * 86400 + duration(''0s'' + self.duration.find(''[0-9.]+[hms].*'')).getSeconds())'
                    - fieldPath: .overlap
                      message: overlap must not be longer than duration
                      rule: '!has(self.overlap) || !self.overlap.matches(''^([0-9]{1,2}y)?([0-9]{1,3}w)?([0-9]{1,4}d)?([0-9]{1,5}([.][0-9]+)?h)?([0-9]{1,7}([.][0-9]+)?m)?([0-9]{1,9}([.][0-9]+)?s)?([0-9]{1,6}ms)?$'')
                        || !self.duration.matches(''^([0-9]{1,2}y)?([0-9]{1,3}w)?([0-9]{1,4}d)?([0-9]{1,5}([.][0-9]+)?h)?([0-9]{1,7}([.][0-9]+)?m)?([0-9]{1,9}([.][0-9]+)?s)?([0-9]{1,6}ms)?$'')
                        || ((int(''0'' + self.overlap.find(''[0-9]+y'').replace(''y'',
                        '''')) * 365 + int(''0'' + self.overlap.find(''[0-9]+w'').replace(''w'',
                        '''')) * 7 + int(''0'' + self.overlap.find(''[0-9]+d'').replace(''d'',
                        ''''))) * 86400 + duration(''0s'' + self.overlap.find(''[0-9.]+[hms].*'')).getSeconds())
                        <= ((int(''0'' + self.duration.find(''[0-9]+y'').replace(''y'',
                        '''')) * 365 + int(''0'' + self.duration.find(''[0-9]+w'').replace(''w'',
                        '''')) * 7 + int(''0'' + self.duration.find(''[0-9]+d'').replace(''d'',
                        ''''))) * 86400 + duration(''0s'' + self.duration.find(''[0-9.]+[hms].*'')).getSeconds())'
                type: object
              providerConfigRef:
                description: An existing config to use, instead of database, url and
                  verifyURL. Unlike an OperatorToken, a ControlPlane has no default
                  config.
                properties:
                  kind:
                    description: The config's kind. A ProviderConfig must be in the
                      same namespace.
                    enum:
                    - ProviderConfig
                    - ClusterProviderConfig
                    type: string
                  name:
                    description: The config's name.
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
              url:
                description: The URL at which clients reach Coder. It is published
                  beside the token. When it changes, and during a move to another
                  database, the provider asks the Coder there which database it runs
                  on.
                maxLength: 2048
                type: string
                x-kubernetes-validations:
                - message: must be an http or https URL without credentials, query
                    or fragment
                  rule: self.matches('^https?://[^/@?#[:space:]]+(/[^?#[:space:]]*)?$')
              verifyCASecretRef:
                description: The Secret with the certificate authorities that may
                  sign the certificate at verifyURL, instead of the public ones. The
                  default key is ca.crt.
                properties:
                  key:
                    description: The key to read.
                    maxLength: 253
                    type: string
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
              verifyURL:
                description: A URL at which the provider can reach Coder. If it is
                  set, the config is ready only while that Coder reports the same
                  deployment ID as the database.
                maxLength: 2048
                type: string
                x-kubernetes-validations:
                - message: must be an http or https URL without credentials, query
                    or fragment
                  rule: self.matches('^https?://[^/@?#[:space:]]+(/[^?#[:space:]]*)?$')
            type: object
            x-kubernetes-validations:
            - message: set either database or providerConfigRef
              rule: has(self.database) != has(self.providerConfigRef)
            - message: with providerConfigRef, url, verifyURL and verifyCASecretRef
                come from that config
              rule: '!has(self.providerConfigRef) || !has(self.url) && !has(self.verifyURL)
                && !has(self.verifyCASecretRef)'
            - fieldPath: .operatorAccess.token.user.roles
              message: 'a user must list its roles: write roles: [] for none, or roles:
                [owner] for an owner; under a ClusterProviderConfig, give only its
                name to get the grant''s roles'
              rule: '!has(self.operatorAccess.token.user) || has(self.operatorAccess.token.user.roles)
                || has(self.providerConfigRef) && self.providerConfigRef.kind == ''ClusterProviderConfig''
                && !has(self.operatorAccess.token.user.type) && size(self.operatorAccess.token.user.organizations)
                == 1 && self.operatorAccess.token.user.organizations[0].name == ''default''
                && !has(self.operatorAccess.token.user.organizations[0].roles)'
          status:
            description: Whether the token is ready, and where it is published.
            properties:
              databases:
                description: Each database in which a token may be valid.
                items:
                  description: DatabaseStatus reports on one database.
                  properties:
                    deploymentID:
                      description: The ID of the Coder deployment in the database.
                      type: string
                    message:
                      description: What the tokens are waiting for, or what is wrong.
                      type: string
                    state:
                      description: Active if this database has the published token,
                        Retiring while its token waits for the overlap and holds,
                        and Revoking until it confirms the revocation.
                      enum:
                      - Active
                      - Retiring
                      - Revoking
                      type: string
                  required:
                  - deploymentID
                  - state
                  type: object
                type: array
              deploymentID:
                description: The Coder deployment that the published token belongs
                  to.
                type: string
              expiresAt:
                description: When the published token expires.
                format: date-time
                type: string
              lastUsedAt:
                description: When the published token was last used. Coder updates
                  this at most once an hour.
                format: date-time
                type: string
              operatorAccessReady:
                default: false
                description: Whether the published Secret has a valid token for the
                  database that the config pointed to at the last check.
                type: boolean
              operatorTokenID:
                description: The ID of the published token.
                type: string
              operatorTokenSecretRef:
                description: Where the token is published.
                properties:
                  key:
                    description: The key of the token.
                    type: string
                  name:
                    description: The Secret's name.
                    type: string
                  uid:
                    description: The Secret's UID, which distinguishes it from another
                      Secret of the same name.
                    type: string
                required:
                - key
                - name
                - uid
                type: object
              renewalTime:
                description: When the published token will be replaced.
                format: date-time
                type: string
              revokedThrough:
                description: The latest revokeAt whose tokens are confirmed to be
                  gone from every database.
                format: date-time
                type: string
              scopes:
                description: The scopes of the published token.
                items:
                  type: string
                type: array
              user:
                description: The user of the published token.
                properties:
                  name:
                    description: The username.
                    type: string
                  organizations:
                    description: The organizations that the user is a member of.
                    items:
                      description: An ObservedMembership is a membership of an organization
                        as Coder's database has it.
                      properties:
                        name:
                          description: The organization's name.
                          type: string
                        roles:
                          description: The user's roles in the organization. A plain
                            member has none.
                          items:
                            type: string
                          type: array
                      required:
                      - name
                      type: object
                    type: array
                  roles:
                    description: The site-wide roles.
                    items:
                      type: string
                    type: array
                required:
                - name
                type: object
            type: object
        required:
        - spec
        type: object
    served: true
