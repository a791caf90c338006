---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.20.1
  name: operatortokens.coder.m.crossplane.io
spec:
  group: coder.m.crossplane.io
  names:
    categories:
    - crossplane
    - managed
    - coder
    kind: OperatorToken
    listKind: OperatorTokenList
    plural: operatortokens
    singular: operatortoken
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=='Synced')].status
      name: SYNCED
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: READY
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].reason
      name: REASON
      type: string
    - jsonPath: .status.atProvider.user.name
      name: USER
      type: string
    - jsonPath: .spec.writeConnectionSecretToRef.name
      name: SECRET
      type: string
    - jsonPath: .status.atProvider.expiresAt
      name: EXPIRES
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: AGE
      type: date
    - jsonPath: .status.atProvider.id
      name: TOKEN-ID
      priority: 1
      type: string
    - jsonPath: .status.atProvider.deploymentID
      name: DEPLOYMENT
      priority: 1
      type: string
    - jsonPath: .status.atProvider.renewalTime
      name: RENEWS
      priority: 1
      type: string
    - jsonPath: .status.atProvider.user.roles
      name: ROLES
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=='Healthy')].message
      name: MESSAGE
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: An OperatorToken keeps a valid Coder API token in a Secret. The
          provider creates, renews and revokes the token in Coder's database. Its
          external name is the ID of the current token.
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
            description: Which token is wanted, and where to publish it.
            properties:
              forProvider:
                default:
                  duration: 168h
                description: What the token may do, and how long it lives. By default
                  it lives for 7 days, and may do all that its user may. That user
                  is an owner of the site under a ProviderConfig, and the user of
                  the namespace's grant under a ClusterProviderConfig.
                properties:
                  allowList:
                    default:
                    - '*:*'
                    description: The Coder resources that the token may access, each
                      as type:UUID. Either part may be *. The default, *:*, limits
                      nothing. A change rotates the token.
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
                  deploymentID:
                    description: The ID of the Coder deployment that the token is
                      for. If unset, the OperatorToken stays with the Coder deployment
                      of its first token. It cannot be changed, added or removed later.
                    maxLength: 128
                    minLength: 1
                    type: string
                  duration:
                    default: 168h
                    description: How long each token lives, from 30s to 3650d. The
                      default is 168h, which is 7 days. The units are s, m, h, d,
                      w, and y for 365 days. A grant's maxDuration can shorten it.
                      Using a token does not extend its life.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 30d, 720h, 1h30m or 90s
                      rule: size(self) > 0 && self.matches('^([0-9]{1,2}y)?([0-9]{1,3}w)?([0-9]{1,4}d)?([0-9]{1,5}([.][0-9]+)?h)?([0-9]{1,7}([.][0-9]+)?m)?([0-9]{1,9}([.][0-9]+)?s)?([0-9]{1,6}ms)?$')
                  otherKeys:
                    description: What happens to the user's keys that no OperatorToken
                      minted, such as sessions and workspaces' keys. By default, revokeAt
                      also revokes those created up to its time, and deleting the
                      user's last OperatorToken revokes all but those of running workspaces.
                      With Revoke, the deletion ends those of running workspaces too,
                      and waits until all are gone. With Keep, both revokeAt and a
                      deletion leave them valid.
                    enum:
                    - Keep
                    - Revoke
                    type: string
                  overlap:
                    description: How long a replaced token stays valid after the new
                      one is published. A hold keeps it valid for longer. The default
                      is 24h, or half of renewBefore if that is less.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 30d, 720h, 1h30m or 90s
                      rule: size(self) > 0 && self.matches('^([0-9]{1,2}y)?([0-9]{1,3}w)?([0-9]{1,4}d)?([0-9]{1,5}([.][0-9]+)?h)?([0-9]{1,7}([.][0-9]+)?m)?([0-9]{1,9}([.][0-9]+)?s)?([0-9]{1,6}ms)?$')
                  renewBefore:
                    description: How long before its expiry a token is replaced. The
                      default is a third of duration.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 30d, 720h, 1h30m or 90s
                      rule: size(self) > 0 && self.matches('^([0-9]{1,2}y)?([0-9]{1,3}w)?([0-9]{1,4}d)?([0-9]{1,5}([.][0-9]+)?h)?([0-9]{1,7}([.][0-9]+)?m)?([0-9]{1,9}([.][0-9]+)?s)?([0-9]{1,6}ms)?$')
                  revokeAt:
                    description: A time such as 2027-01-31T09:00:00Z. When it comes,
                      the provider revokes every token created up to then, even a
                      held one, and publishes a new token. It also ends the user's
                      other keys, as otherKeys says. Removing the field afterwards
                      undoes nothing.
                    maxLength: 40
                    type: string
                    x-kubernetes-validations:
                    - message: must be a time such as 2027-01-31T09:00:00Z or 2027-01-31T10:00:00+01:00
                      rule: self.matches('^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}([.][0-9]+)?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$')
                        && !format.datetime().validate(self).hasValue()
                  rotateAt:
                    description: A time such as 2027-01-31T09:00:00Z. When it comes,
                      the provider replaces any token created up to then. The old
                      token stays valid for the overlap, and for as long as something
                      holds it.
                    maxLength: 40
                    type: string
                    x-kubernetes-validations:
                    - message: must be a time such as 2027-01-31T09:00:00Z or 2027-01-31T10:00:00+01:00
                      rule: self.matches('^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}([.][0-9]+)?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$')
                        && !format.datetime().validate(self).hasValue()
                  scopes:
                    default:
                    - coder:all
                    description: 'The Coder API key scopes that limit what the token
                      may do. The default, coder:all, limits nothing: the token may
                      do all that its user may. A change rotates the token.'
                    items:
                      maxLength: 64
                      minLength: 1
                      type: string
                    maxItems: 128
                    minItems: 1
                    type: array
                    x-kubernetes-list-type: atomic
                  user:
                    description: The Coder user that the token acts as. Under a ProviderConfig
                      or a ControlPlane's own database, leaving it out gives crossplane-operator,
                      an owner of the site. Under a ClusterProviderConfig, leave it
                      out or give only its name to get the user of the namespace's
                      grant. Changing its name rotates the token. Changing its roles
                      or organizations changes the user in Coder, once all the user's
                      OperatorTokens ask for the same.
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
                        - message: me, new, create and prebuilds are reserved by Coder
                          rule: '!(self.lowerAscii() in [''me'', ''new'', ''create'',
                            ''prebuilds''])'
                      organizations:
                        default:
                        - name: default
                        description: The organizations that the user is a member of.
                          By default it is a plain member of Coder's default organization.
                        items:
                          description: A Membership makes a user a member of one organization.
                          properties:
                            name:
                              description: The organization's name. "default" is Coder's
                                default organization.
                              maxLength: 64
                              minLength: 1
                              type: string
                            roles:
                              description: Roles in the organization, such as organization-admin.
                                Without any, the user is a plain member.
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
                          user-admin or auditor. Write [] for a plain member. The
                          field is required, except in a token that takes its user
                          from a grant.
                        items:
                          maxLength: 64
                          minLength: 1
                          type: string
                        maxItems: 16
                        type: array
                        x-kubernetes-list-type: atomic
                      type:
                        description: A System user, the default, is hidden in Coder
                          and cannot run coder login. A Regular user is an ordinary
                          account whose password nobody knows. A user's type cannot
                          change.
                        enum:
                        - System
                        - Regular
                        type: string
                    type: object
                type: object
                x-kubernetes-validations:
                - message: deploymentID cannot be changed, added or removed; create
                    another OperatorToken
                  rule: 'has(self.deploymentID) ? has(oldSelf.deploymentID) && self.deploymentID
                    == oldSelf.deploymentID : !has(oldSelf.deploymentID)'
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
              managementPolicies:
                default:
                - '*'
                description: What the provider may do. With the default, ["*"], it
                  mints, renews and revokes. With [Observe, Create, Update], deleting
                  the resource leaves its tokens valid. With [Observe] it only reports,
                  and an empty list pauses the resource.
                items:
                  description: A ManagementAction represents an action that the Crossplane
                    controllers can take on an external resource.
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
                  rule: self.all(p, p == '*') || self.all(p, p == 'Observe') || (!('*'
                    in self) && 'Observe' in self && 'Create' in self && 'Update'
                    in self)
              providerConfigRef:
                default:
                  kind: ClusterProviderConfig
                  name: default
                description: The config that says how to reach Coder's database. The
                  default is the ClusterProviderConfig named default, which must have
                  a grant for this namespace.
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
              writeConnectionSecretToRef:
                description: The Secret in which the current token is published. Without
                  it, only a TokenPublication publishes the token.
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
            type: object
            x-kubernetes-validations:
            - fieldPath: .forProvider.user.roles
              message: 'a user must list its roles: write roles: [] for none, or roles:
                [owner] for an owner; under a ClusterProviderConfig, give only its
                name to get the grant''s roles'
              rule: '!has(self.forProvider.user) || has(self.forProvider.user.roles)
                || has(self.providerConfigRef) && self.providerConfigRef.kind == ''ClusterProviderConfig''
                && !has(self.forProvider.user.type) && size(self.forProvider.user.organizations)
                == 1 && self.forProvider.user.organizations[0].name == ''default''
                && !has(self.forProvider.user.organizations[0].roles)'
          status:
            default:
              observedGeneration: -1
            description: What the provider last saw of the tokens.
            properties:
              atProvider:
                description: What the provider saw when it last reconciled the resource.
                properties:
                  allowList:
                    description: The allow list of the current token.
                    items:
                      type: string
                    type: array
                  createdAt:
                    description: When the current token was minted.
                    format: date-time
                    pattern: ^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)$
                    type: string
                  deploymentID:
                    description: The Coder deployment that the tokens belong to.
                    type: string
                  duration:
                    description: The duration in effect.
                    type: string
                  expiresAt:
                    description: When the current token expires.
                    format: date-time
                    pattern: ^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)$
                    type: string
                  heldBy:
                    description: What holds the current token. At most 64 holders
                      are listed.
                    items:
                      type: string
                    type: array
                  id:
                    description: The ID of the current token.
                    type: string
                  lastUsedAt:
                    description: When the current token was last used. Coder updates
                      this at most once an hour.
                    format: date-time
                    pattern: ^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)$
                    type: string
                  observedConnection:
                    description: A fingerprint of the database connection that this
                      status describes.
                    type: string
                  otherKeys:
                    description: The number of the user's valid keys that no OperatorToken
                      minted.
                    format: int64
                    type: integer
                  overlap:
                    description: The overlap in effect, which may be the default.
                    type: string
                  renewBefore:
                    description: The renewBefore in effect, which may be the default.
                    type: string
                  renewalTime:
                    description: When the current token will be replaced, by its renewal,
                      rotateAt or revokeAt.
                    format: date-time
                    pattern: ^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)$
                    type: string
                  retiring:
                    description: Replaced tokens that are not revoked yet, oldest
                      first.
                    items:
                      description: A RetiringToken is no longer current, and is not
                        yet known to be revoked.
                      properties:
                        createdAt:
                          description: When the token was minted.
                          format: date-time
                          pattern: ^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)$
                          type: string
                        expiresAt:
                          description: When the token expires.
                          format: date-time
                          pattern: ^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)$
                          type: string
                        heldBy:
                          description: What holds this token. A hold on an earlier
                            token counts too.
                          items:
                            type: string
                          type: array
                        id:
                          description: The token's ID.
                          type: string
                        lastUsedAt:
                          description: When the token was last used. Coder updates
                            this at most once an hour.
                          format: date-time
                          pattern: ^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)$
                          type: string
                        revokeAfter:
                          description: When the token's overlap ends. Absent until
                            the token that replaces it is published.
                          format: date-time
                          pattern: ^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)$
                          type: string
                        scopes:
                          description: The token's scopes.
                          items:
                            type: string
                          type: array
                        state:
                          description: Why the token is still valid.
                          enum:
                          - Wanted
                          - Kept
                          - Owed
                          - Unmanaged
                          - Other
                          type: string
                        stillInUse:
                          description: True if something still uses the token in the
                            second half of its overlap, and is going to fail.
                          type: boolean
                        user:
                          description: The token's user.
                          properties:
                            name:
                              description: The username.
                              type: string
                            organizations:
                              description: The organizations that the user is a member
                                of.
                              items:
                                description: An ObservedMembership is a membership
                                  of an organization as Coder's database has it.
                                properties:
                                  name:
                                    description: The organization's name.
                                    type: string
                                  roles:
                                    description: The user's roles in the organization.
                                      A plain member has none.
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
                      required:
                      - id
                      type: object
                    type: array
                  revokedThrough:
                    description: The latest revokeAt whose tokens are confirmed to
                      be gone, at every address that the database has had.
                    format: date-time
                    pattern: ^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)$
                    type: string
                  scopes:
                    description: The scopes of the current token.
                    items:
                      type: string
                    type: array
                  secretUID:
                    description: The UID of the published Secret.
                    type: string
                  state:
                    description: Why the current token is valid. Absent if the resource
                      only observes a token that it has neither minted nor adopted.
                    enum:
                    - Wanted
                    - Kept
                    - Owed
                    - Unmanaged
                    - Other
                    type: string
                  user:
                    description: The user of the current token.
                    properties:
                      name:
                        description: The username.
                        type: string
                      organizations:
                        description: The organizations that the user is a member of.
                        items:
                          description: An ObservedMembership is a membership of an
                            organization as Coder's database has it.
                          properties:
                            name:
                              description: The organization's name.
                              type: string
                            roles:
                              description: The user's roles in the organization. A
                                plain member has none.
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
                  userID:
                    description: Coder's ID for the token's user.
                    type: string
                type: object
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
              lastHandledReconcileAt:
                description: LastHandledReconcileAt holds the value of the most recent
                  reconcile-requested-at annotation token that the controller has
                  processed. Users can compare this to the annotation to determine
                  whether a reconcile request has been handled.
                type: string
              observedGeneration:
                description: ObservedGeneration is the latest metadata.generation
                  which resulted in either a ready state, or stalled due to error
                  it can not recover from without human intervention.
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
