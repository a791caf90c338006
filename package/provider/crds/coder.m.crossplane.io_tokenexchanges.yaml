---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.20.1
  name: tokenexchanges.coder.m.crossplane.io
spec:
  group: coder.m.crossplane.io
  names:
    categories:
    - crossplane
    - coder
    kind: TokenExchange
    listKind: TokenExchangeList
    plural: tokenexchanges
    singular: tokenexchange
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: READY
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].reason
      name: REASON
      type: string
    - jsonPath: .status.user.name
      name: USER
      type: string
    - jsonPath: .status.liveTokens
      name: LIVE-TOKENS
      type: integer
    - jsonPath: .status.lastExchangeAt
      name: LAST-EXCHANGE
      type: date
    - jsonPath: .metadata.creationTimestamp
      name: AGE
      type: date
    - jsonPath: .status.audience
      name: AUDIENCE
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=='Healthy')].message
      name: MESSAGE
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A TokenExchange lets a job trade the identity token that its
          CI system gives it for a short-lived Coder token, so that the CI system
          stores no token. It needs the exchange service, which is installed separately.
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
            description: Who may get tokens, and what those may do.
            properties:
              allowList:
                default:
                - '*:*'
                description: The Coder resources that a token may access, each as
                  type:UUID. Either part may be *. The default, *:*, limits nothing.
                  A change revokes the live tokens.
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
                default: 10m
                description: How long each token lives, from 30s to 1h. The default
                  is 10m. A grant's maxDuration can shorten it.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a duration such as 30d, 720h, 1h30m or 90s
                  rule: size(self) > 0 && self.matches('^([0-9]{1,2}y)?([0-9]{1,3}w)?([0-9]{1,4}d)?([0-9]{1,5}([.][0-9]+)?h)?([0-9]{1,7}([.][0-9]+)?m)?([0-9]{1,9}([.][0-9]+)?s)?([0-9]{1,6}ms)?$')
              providerConfigRef:
                default:
                  kind: ClusterProviderConfig
                  name: default
                description: 'The config that says how to reach Coder''s database.
                  The default is the ClusterProviderConfig named default. A ClusterProviderConfig
                  must have a grant for this namespace with exchange: true.'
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
              reusable:
                description: If true, one identity token can be traded any number
                  of times until it expires. By default it works once.
                type: boolean
              revokeAt:
                description: A time such as 2027-01-31T09:00:00Z. When it comes, the
                  provider revokes the live tokens and the user's other keys, such
                  as those of its workspaces. Identity tokens that were issued up
                  to then are refused. Removing the field undoes nothing.
                maxLength: 40
                type: string
                x-kubernetes-validations:
                - message: must be a time such as 2027-01-31T09:00:00Z or 2027-01-31T10:00:00+01:00
                  rule: self.matches('^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}([.][0-9]+)?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$')
                    && !format.datetime().validate(self).hasValue()
              scopes:
                default:
                - coder:all
                description: 'The Coder API key scopes that limit what a token may
                  do. The default, coder:all, limits nothing: a token may do all that
                  its user may. A change revokes the live tokens.'
                items:
                  maxLength: 64
                  minLength: 1
                  type: string
                maxItems: 128
                minItems: 1
                type: array
                x-kubernetes-list-type: atomic
              trust:
                description: 'Whose identity tokens are accepted. Set exactly one
                  of github, gitlab and oidc. Every value must match exactly: there
                  are no patterns. A change revokes the live tokens.'
                properties:
                  github:
                    description: The jobs of one repository in GitHub Actions. Set
                      refs, environment or both.
                    properties:
                      environment:
                        description: The deployment environment that a job must run
                          in. If you leave this out, any job on one of the refs gets
                          tokens.
                        maxLength: 255
                        minLength: 1
                        type: string
                      events:
                        default:
                        - push
                        - workflow_dispatch
                        - schedule
                        description: The events that may have started the workflow.
                          The default is push, workflow_dispatch and schedule. It
                          leaves out those that an outsider can cause on the default
                          branch, such as pull_request_target and issue_comment.
                        items:
                          maxLength: 64
                          pattern: ^[a-z_]+$
                          type: string
                        maxItems: 32
                        minItems: 1
                        type: array
                        x-kubernetes-list-type: atomic
                      ownerID:
                        description: The numeric ID of the organization or the user
                          that owns the repository.
                        pattern: ^[1-9][0-9]{0,18}$
                        x-kubernetes-int-or-string: true
                      refs:
                        description: The refs that a job may run for, such as refs/heads/main.
                          A name without refs/ is a branch. If you leave this out,
                          a job on any ref gets tokens, unless the environment's own
                          rules stop it.
                        items:
                          maxLength: 255
                          type: string
                          x-kubernetes-validations:
                          - message: must be one ref, such as refs/heads/main; there
                              are no patterns
                            rule: self.matches('^[^*?[:space:]]+$')
                        maxItems: 64
                        minItems: 1
                        type: array
                        x-kubernetes-list-type: atomic
                      repositoryID:
                        description: The repository's numeric ID, which stays when
                          it is renamed.
                        pattern: ^[1-9][0-9]{0,18}$
                        x-kubernetes-int-or-string: true
                    required:
                    - ownerID
                    - repositoryID
                    type: object
                    x-kubernetes-validations:
                    - message: set refs or environment, or anyone who may push a branch
                        would get tokens
                      rule: has(self.refs) || has(self.environment)
                  gitlab:
                    description: The jobs of one project in GitLab CI, except a merge
                      request's pipelines. Set refs, environment or both.
                    properties:
                      environment:
                        description: The protected environment that a job must run
                          in. If you leave this out, any job on one of the refs gets
                          tokens.
                        maxLength: 255
                        minLength: 1
                        type: string
                      issuer:
                        default: https://gitlab.com
                        description: The URL of the GitLab server. The default is
                          https://gitlab.com.
                        maxLength: 2048
                        type: string
                        x-kubernetes-validations:
                        - message: must be an https URL without credentials, query
                            or fragment
                          rule: self.matches('^https://[^/@?#[:space:]]+(/[^?#[:space:]]*)?$')
                      projectID:
                        description: The project's numeric ID, which stays when it
                          is renamed.
                        pattern: ^[1-9][0-9]{0,18}$
                        x-kubernetes-int-or-string: true
                      refs:
                        description: The protected refs that a job may run for, such
                          as refs/heads/main. A name without refs/ is a branch. If
                          you leave this out, a job in the environment gets tokens
                          on any ref, even an unprotected one.
                        items:
                          maxLength: 255
                          type: string
                          x-kubernetes-validations:
                          - message: must be one ref, such as refs/heads/main; there
                              are no patterns
                            rule: self.matches('^[^*?[:space:]]+$')
                        maxItems: 64
                        minItems: 1
                        type: array
                        x-kubernetes-list-type: atomic
                    required:
                    - projectID
                    type: object
                    x-kubernetes-validations:
                    - message: set refs or environment, or anyone who may push a branch
                        would get tokens
                      rule: has(self.refs) || has(self.environment)
                  oidc:
                    description: One subject of any other issuer, such as a Kubernetes
                      service account.
                    properties:
                      claims:
                        additionalProperties:
                          description: A ClaimValue is the value of a claim.
                          maxLength: 1024
                          type: string
                        description: Further claims that must have these values. Each
                          must be a string at the top level of the token.
                        maxProperties: 16
                        type: object
                        x-kubernetes-validations:
                        - message: a claim's name has at most 256 characters
                          rule: self.all(name, size(name) <= 256)
                      issuer:
                        description: The issuer's URL, exactly as in the identity
                          token's claim iss.
                        maxLength: 2048
                        type: string
                        x-kubernetes-validations:
                        - message: must be an https URL without credentials, query
                            or fragment
                          rule: self.matches('^https://[^/@?#[:space:]]+(/[^?#[:space:]]*)?$')
                      subject:
                        description: The identity token's claim sub, such as system:serviceaccount:team:ci.
                        maxLength: 1024
                        minLength: 1
                        type: string
                    required:
                    - issuer
                    - subject
                    type: object
                    x-kubernetes-validations:
                    - fieldPath: .issuer
                      message: use trust.github for GitHub's issuer, since a repository's
                        name can be taken over
                      rule: '!(self.issuer.lowerAscii() + ''/'').startsWith(''https://token.actions.githubusercontent.com/'')'
                type: object
                x-kubernetes-validations:
                - message: set exactly one of github, gitlab and oidc
                  rule: '[has(self.github), has(self.gitlab), has(self.oidc)].filter(isSet,
                    isSet).size() == 1'
              user:
                description: The System user that owns the tokens. Under a ClusterProviderConfig,
                  leave it out or give only its name to get the user of the namespace's
                  grant. Under a ProviderConfig it is required, with its roles. A
                  change revokes the live tokens.
                properties:
                  name:
                    default: crossplane-operator
                    description: The username. The default is crossplane-operator.
                      Resources that give the same name share one Coder user.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be letters and digits, with single hyphens between
                        them
                      rule: self.matches('^[a-zA-Z0-9]+(-[a-zA-Z0-9]+)*$')
                    - message: me, new, create and prebuilds are reserved by Coder
                      rule: '!(self.lowerAscii() in [''me'', ''new'', ''create'',
                        ''prebuilds''])'
                  organizations:
                    default:
                    - name: default
                    description: The organizations that the user is a member of. By
                      default it is a plain member of Coder's default organization.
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
                    description: Site-wide roles, such as owner, template-admin, user-admin
                      or auditor. Write [] for a plain member. The field is required,
                      except in a token that takes its user from a grant.
                    items:
                      maxLength: 64
                      minLength: 1
                      type: string
                    maxItems: 16
                    type: array
                    x-kubernetes-list-type: atomic
                  type:
                    description: A System user, the default, is hidden in Coder and
                      cannot run coder login. A Regular user is an ordinary account
                      whose password nobody knows. A user's type cannot change.
                    enum:
                    - System
                    - Regular
                    type: string
                type: object
            required:
            - trust
            type: object
            x-kubernetes-validations:
            - fieldPath: .duration
              message: duration must be at least 30s
              rule: '!self.duration.matches(''^([0-9]{1,2}y)?([0-9]{1,3}w)?([0-9]{1,4}d)?([0-9]{1,5}([.][0-9]+)?h)?([0-9]{1,7}([.][0-9]+)?m)?([0-9]{1,9}([.][0-9]+)?s)?([0-9]{1,6}ms)?$'')
                || ((int(''0'' + self.duration.find(''[0-9]+y'').replace(''y'', ''''))
                * 365 + int(''0'' + self.duration.find(''[0-9]+w'').replace(''w'',
                '''')) * 7 + int(''0'' + self.duration.find(''[0-9]+d'').replace(''d'',
                ''''))) * 86400 + duration(''0s'' + self.duration.find(''[0-9.]+[hms].*'')).getSeconds())
                >= 30'
            - fieldPath: .duration
              message: duration must be at most 1h
              rule: '!self.duration.matches(''^([0-9]{1,2}y)?([0-9]{1,3}w)?([0-9]{1,4}d)?([0-9]{1,5}([.][0-9]+)?h)?([0-9]{1,7}([.][0-9]+)?m)?([0-9]{1,9}([.][0-9]+)?s)?([0-9]{1,6}ms)?$'')
                || ((int(''0'' + self.duration.find(''[0-9]+y'').replace(''y'', ''''))
                * 365 + int(''0'' + self.duration.find(''[0-9]+w'').replace(''w'',
                '''')) * 7 + int(''0'' + self.duration.find(''[0-9]+d'').replace(''d'',
                ''''))) * 86400 + duration(''0s'' + self.duration.find(''[0-9.]+[hms].*'')).getSeconds())
                <= 3600'
            - fieldPath: .user.roles
              message: 'a user must list its roles: write roles: [] for none, or roles:
                [owner] for an owner; under a ClusterProviderConfig, give only its
                name to get the grant''s roles'
              rule: '!has(self.user) || has(self.user.roles) || has(self.providerConfigRef)
                && self.providerConfigRef.kind == ''ClusterProviderConfig'' && !has(self.user.type)
                && size(self.user.organizations) == 1 && self.user.organizations[0].name
                == ''default'' && !has(self.user.organizations[0].roles)'
            - fieldPath: .user
              message: under a ProviderConfig, write user with its name and roles
              rule: has(self.user) || self.providerConfigRef.kind == 'ClusterProviderConfig'
            - fieldPath: .user.type
              message: must be System, since a Regular user's token can be turned
                into a session that outlives it
              rule: '!has(self.user) || !has(self.user.type) || self.user.type ==
                ''System'''
          status:
            default:
              observedGeneration: -1
            description: The audience that jobs need, and what has been issued.
            properties:
              audience:
                description: The audience that a job must ask its CI system for, and
                  name to the exchange service.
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
              deploymentID:
                description: The Coder deployment that new tokens are for.
                type: string
              lastExchangeAt:
                description: When the last token was issued.
                format: date-time
                pattern: ^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)$
                type: string
              liveTokens:
                description: How many tokens are valid.
                format: int64
                type: integer
              observedGeneration:
                description: The metadata.generation that this status is about. It
                  is -1 until the provider first reports, so that tools such as Flux
                  wait for that.
                format: int64
                type: integer
              revokedThrough:
                description: The latest revokeAt whose tokens are confirmed to be
                  gone, at every address that the database has had.
                format: date-time
                pattern: ^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)$
                type: string
              user:
                description: The user that new tokens are for.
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
    storage: true
    subresources:
      status: {}
