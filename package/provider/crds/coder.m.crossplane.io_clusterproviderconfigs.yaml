---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.20.1
  name: clusterproviderconfigs.coder.m.crossplane.io
spec:
  group: coder.m.crossplane.io
  names:
    categories:
    - crossplane
    - provider
    - coder
    kind: ClusterProviderConfig
    listKind: ClusterProviderConfigList
    plural: clusterproviderconfigs
    singular: clusterproviderconfig
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=='Ready')].status
      name: READY
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].reason
      name: REASON
      type: string
    - jsonPath: .status.conditions[?(@.type=='Healthy')].status
      name: HEALTHY
      type: string
    - jsonPath: .status.schemaVersion
      name: SCHEMA
      type: integer
    - jsonPath: .metadata.creationTimestamp
      name: AGE
      type: date
    - jsonPath: .status.deploymentID
      name: DEPLOYMENT
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=='Ready')].message
      name: MESSAGE
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=='Healthy')].message
      name: PROBLEM
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A ClusterProviderConfig says how to reach Coder's database, and
          which namespaces may have tokens from it. Those namespaces never see its
          credentials. The one named default serves each OperatorToken and TokenExchange
          that names no config.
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
            description: How to reach Coder's database and its server, and who may
              have tokens.
            properties:
              database:
                description: How to reach Coder's database.
                properties:
                  awsIAM:
                    description: Log in to Amazon RDS through IAM, as the AWS identity
                      of the provider's pod. No password is used, and the sslMode
                      is verify-full.
                    properties:
                      region:
                        description: The region of the database, such as eu-west-1.
                        maxLength: 32
                        type: string
                        x-kubernetes-validations:
                        - message: must be the name of an AWS region, such as eu-west-1
                          rule: self.matches('^[a-z]+(-[a-z]+)+-[0-9]+$')
                    required:
                    - region
                    type: object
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
                      namespace:
                        description: The Secret's namespace.
                        maxLength: 63
                        type: string
                        x-kubernetes-validations:
                        - message: must be a namespace's name
                          rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')
                    required:
                    - name
                    - namespace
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
                      namespace:
                        description: The Secret's namespace.
                        maxLength: 63
                        type: string
                        x-kubernetes-validations:
                        - message: must be a namespace's name
                          rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')
                    required:
                    - name
                    - namespace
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
                      separate keys for host, port, user and password. It is required,
                      except with awsIAM.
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
                      namespace:
                        description: The Secret's namespace.
                        maxLength: 63
                        type: string
                        x-kubernetes-validations:
                        - message: must be a namespace's name
                          rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')
                    required:
                    - name
                    - namespace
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
                type: object
                x-kubernetes-validations:
                - fieldPath: .secretRef
                  message: set secretRef, or awsIAM with host and user
                  rule: has(self.secretRef) || has(self.awsIAM)
                - fieldPath: .awsIAM
                  message: without secretRef, awsIAM needs host and user
                  rule: '!has(self.awsIAM) || has(self.secretRef) || has(self.host)
                    && has(self.user)'
                - fieldPath: .awsIAM
                  message: awsIAM needs the sslMode verify-full
                  rule: '!has(self.awsIAM) || !has(self.sslMode) || self.sslMode ==
                    ''verify-full'''
                - fieldPath: .awsIAM
                  message: awsIAM uses no password, so leave passwordKey out
                  rule: '!has(self.awsIAM) || !has(self.passwordKey)'
              grants:
                description: Which namespaces may have tokens, and for which user.
                  An empty list allows nobody. Withdrawing a grant revokes the tokens
                  that it allowed. A grant does not limit a token's scopes or allow
                  list.
                items:
                  description: A Grant lets namespaces have tokens.
                  properties:
                    anyUser:
                      description: If true, these namespaces may have tokens of a
                        user with any name and roles, including owner. Each token
                        must then list its user's roles. A new grant needs either
                        this or user. An older grant that has neither allows any user.
                      type: boolean
                    exchange:
                      description: If true, these namespaces may also have TokenExchanges,
                        and so choose which jobs outside the cluster get tokens. The
                        default is false. Taking it away revokes the tokens that those
                        TokenExchanges have issued.
                      type: boolean
                    maxDuration:
                      description: The longest life of a new token under this grant,
                        at least 30s. Without it, a token may live for ten years.
                        A longer duration is shortened to this. If several grants
                        allow a token, the longest limit applies. Existing tokens
                        keep their expiry.
                      maxLength: 32
                      type: string
                      x-kubernetes-validations:
                      - message: must be a duration such as 30d, 720h, 1h30m or 90s
                        rule: size(self) > 0 && self.matches('^([0-9]{1,2}y)?([0-9]{1,3}w)?([0-9]{1,4}d)?([0-9]{1,5}([.][0-9]+)?h)?([0-9]{1,7}([.][0-9]+)?m)?([0-9]{1,9}([.][0-9]+)?s)?([0-9]{1,6}ms)?$')
                    namespaces:
                      description: Names of namespaces, or * for all.
                      items:
                        maxLength: 63
                        pattern: ^(\*|[a-z0-9]([-a-z0-9]*[a-z0-9])?)$
                        type: string
                        x-kubernetes-validations:
                        - message: must be a namespace's name, or * alone
                          rule: self == '*' || !self.contains('*')
                      maxItems: 256
                      minItems: 1
                      type: array
                      x-kubernetes-list-type: atomic
                    user:
                      description: The only user for which these namespaces may have
                        tokens. A token that lists no roles gets this user, and follows
                        its edits. One that lists roles must match the name, type,
                        roles and organizations. Set either this or anyUser.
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
                          - message: me, new, create and prebuilds are reserved by
                              Coder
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
                                description: The organization's name. "default" is
                                  Coder's default organization.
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
                  required:
                  - namespaces
                  type: object
                  x-kubernetes-validations:
                  - fieldPath: .anyUser
                    message: 'set either user or anyUser: true'
                    rule: '!has(self.anyUser) || self.anyUser != has(self.user)'
                  - fieldPath: .user.roles
                    message: 'a user must list its roles: write roles: [] for none,
                      or roles: [owner] for an owner'
                    rule: '!has(self.user) || has(self.user.roles)'
                  - fieldPath: .maxDuration
                    message: maxDuration must be at least 30s
                    rule: '!has(self.maxDuration) || !self.maxDuration.matches(''^([0-9]{1,2}y)?([0-9]{1,3}w)?([0-9]{1,4}d)?([0-9]{1,5}([.][0-9]+)?h)?([0-9]{1,7}([.][0-9]+)?m)?([0-9]{1,9}([.][0-9]+)?s)?([0-9]{1,6}ms)?$'')
                      || ((int(''0'' + self.maxDuration.find(''[0-9]+y'').replace(''y'',
                      '''')) * 365 + int(''0'' + self.maxDuration.find(''[0-9]+w'').replace(''w'',
                      '''')) * 7 + int(''0'' + self.maxDuration.find(''[0-9]+d'').replace(''d'',
                      ''''))) * 86400 + duration(''0s'' + self.maxDuration.find(''[0-9.]+[hms].*'')).getSeconds())
                      >= 30'
                maxItems: 256
                type: array
                x-kubernetes-list-type: atomic
                x-kubernetes-validations:
                - message: 'each grant must have a user, or anyUser: true, which allows
                    owners too'
                  optionalOldSelf: true
                  rule: oldSelf.hasValue() || !self.exists(g, !has(g.user) && !has(g.anyUser))
                - message: 'each grant must have a user, or anyUser: true, which allows
                    owners too'
                  rule: size(self.filter(g, !has(g.user) && !has(g.anyUser))) <= size(oldSelf.filter(o,
                    !has(o.user) && !has(o.anyUser)))
                - message: 'each grant must have a user, or anyUser: true, which allows
                    owners too'
                  rule: oldSelf.exists(o, !has(o.user) && !has(o.anyUser) && '*' in
                    o.namespaces) || !self.exists(g, !has(g.user) && !has(g.anyUser)
                    && ('*' in g.namespaces || !oldSelf.exists(o, !has(o.user) &&
                    !has(o.anyUser) && (size(g.namespaces) < size(o.namespaces) ||
                    g.namespaces == o.namespaces))))
              reconciliationPolicy:
                description: 'How long to wait before a retry. By default the delay
                  starts at 1s, and grows to 10s for a database that cannot be used
                  and to 30s for anything else. Delays are in h, m and s: write 24h
                  and not 1d.'
                properties:
                  exponentialFailureRateLimiter:
                    description: ExponentialFailureRateLimiter, when set, overrides
                      the parameters of the exponential failure rate limiter used
                      to schedule retries for the managed resource that this policy
                      applies to.
                    properties:
                      baseDelay:
                        description: BaseDelay is the initial delay between retries.
                        type: string
                        x-kubernetes-validations:
                        - message: baseDelay must be at least 1s
                          rule: duration(self) >= duration('1s')
                      maxDelay:
                        description: MaxDelay is the maximum delay between retries.
                        type: string
                        x-kubernetes-validations:
                        - message: maxDelay must be at least 60s
                          rule: duration(self) >= duration('60s')
                    type: object
                    x-kubernetes-validations:
                    - message: maxDelay must be greater than or equal to baseDelay
                      rule: '!has(self.maxDelay) || !has(self.baseDelay) || duration(self.maxDelay)
                        >= duration(self.baseDelay)'
                type: object
              revokeKeys:
                description: IDs of keys to revoke. An ID is the ten characters before
                  a key's hyphen. Each may be any key of a user that the provider
                  created, whether or not a resource has it. A person's key is never
                  revoked. Removing an ID undoes nothing.
                items:
                  maxLength: 64
                  type: string
                  x-kubernetes-validations:
                  - message: must be a key's ID, which is the ten characters before
                      its hyphen
                    rule: self.matches('^[0-9A-Za-z]{10}$')
                maxItems: 128
                type: array
                x-kubernetes-list-type: atomic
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
                  namespace:
                    description: The Secret's namespace. The default is the namespace
                      of database.secretRef. If the config has no database.secretRef,
                      this field is required.
                    maxLength: 63
                    type: string
                    x-kubernetes-validations:
                    - message: must be a namespace's name
                      rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')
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
            required:
            - database
            type: object
          status:
            default:
              observedGeneration: -1
            description: Which database the config points to, and which keys are valid
              there.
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
                description: The ID of the Coder deployment in the database.
                type: string
              keyCounts:
                description: How many valid keys the provider's users have in the
                  database, by state.
                properties:
                  kept:
                    description: Tokens whose resource is paused, only observes, or
                      was deleted without Delete.
                    format: int64
                    type: integer
                  other:
                    description: Sessions, workspaces' keys, and tokens that the users
                      made.
                    format: int64
                    type: integer
                  owed:
                    description: Keys that should be revoked, and are not confirmed
                      to be.
                    format: int64
                    type: integer
                  unmanaged:
                    description: 'Tokens that nothing in this cluster knows: another
                      cluster''s, or a lost cluster''s.'
                    format: int64
                    type: integer
                  wanted:
                    description: Tokens that a resource has as current, in their overlap
                      or held, and those of TokenExchanges.
                    format: int64
                    type: integer
                required:
                - kept
                - other
                - owed
                - unmanaged
                - wanted
                type: object
              keys:
                description: The valid keys that no resource shows, owed ones first.
                  At most 100 are listed.
                items:
                  description: A Key is a valid API key of one of the provider's users.
                  properties:
                    createdAt:
                      description: When the key was created.
                      format: date-time
                      pattern: ^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)$
                      type: string
                    exchanged:
                      description: True if a TokenExchange issued the key.
                      type: boolean
                    expiresAt:
                      description: When the key expires.
                      format: date-time
                      pattern: ^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)$
                      type: string
                    id:
                      description: The key's ID.
                      type: string
                    lastUsedAt:
                      description: When the key was last used. Coder updates this
                        at most once an hour.
                      format: date-time
                      pattern: ^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]([01]\d|2[0-3]):[0-5]\d)$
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
                    renamedFrom:
                      description: The name that the provider gave the user, if someone
                        has renamed it in Coder.
                      type: string
                    resource:
                      description: The resource that had the key, as namespace/name.
                        A ProviderConfig names only those of its own namespace.
                      type: string
                    roles:
                      description: The user's site-wide roles.
                      items:
                        type: string
                      type: array
                    scopes:
                      description: The key's scopes.
                      items:
                        type: string
                      type: array
                    state:
                      description: Why the key is valid. The fields of keyCounts explain
                        each state.
                      enum:
                      - Wanted
                      - Kept
                      - Owed
                      - Unmanaged
                      - Other
                      type: string
                    user:
                      description: The name of the key's user.
                      type: string
                  required:
                  - id
                  - state
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              moveID:
                description: A value that changes whenever deploymentID does, and
                  never repeats. It lets a ControlPlane tell a return to a Coder deployment
                  from never having left.
                type: string
              noAuditEntries:
                description: Why the provider writes no entries in Coder's audit log.
                  Absent if it writes them.
                type: string
              observedConnection:
                description: A fingerprint of the database connection that this status
                  describes. It changes when the Secret does, and cannot be used to
                  guess the password.
                type: string
              observedGeneration:
                description: The metadata.generation that this status is about. It
                  is -1 until the provider first reports, so that tools such as Flux
                  wait for that.
                format: int64
                type: integer
              publishedURL:
                description: The URL that is published with the tokens. It follows
                  spec.url whenever the config is ready.
                properties:
                  deploymentID:
                    description: The ID of the Coder deployment whose tokens it goes
                      with.
                    type: string
                  earlier:
                    description: The URL before an unconfirmed one. It is published
                      again if another Coder deployment answers first.
                    type: string
                  refused:
                    description: A URL at which another Coder deployment has answered.
                      It is not published until this one answers there.
                    type: string
                  unconfirmed:
                    description: True if the provider has asked at the URL, and no
                      Coder has confirmed the deployment yet.
                    type: boolean
                  url:
                    description: The URL. Absent if there is none.
                    type: string
                type: object
              revokedKeys:
                description: The IDs in revokeKeys that are confirmed not to be valid
                  in the database.
                items:
                  type: string
                type: array
                x-kubernetes-list-type: atomic
              schemaVersion:
                description: The number of the last migration that Coder has applied
                  to the database.
                format: int64
                type: integer
              unlistedKeys:
                description: How many more keys there are that no resource shows.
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
