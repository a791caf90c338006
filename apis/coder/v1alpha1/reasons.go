package v1alpha1

import xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"

// TypeHealthy is false on an OperatorToken, a TokenExchange, a TokenPublication or a ControlPlane while
// something blocks a mint, a revocation or the writing of a Secret, even if the
// published token still works. On a config, it is about the keys that no resource shows.
const TypeHealthy xpv2.ConditionType = "Healthy"

// Reasons why a database cannot be used.
const (
	ReasonConfigNotFound       xpv2.ConditionReason = "ProviderConfigNotFound"
	ReasonNotGranted           xpv2.ConditionReason = "NotGranted"
	ReasonAmbiguousUser        xpv2.ConditionReason = "AmbiguousUser"
	ReasonSecretNotFound       xpv2.ConditionReason = "SecretNotFound"
	ReasonSecretKeyNotFound    xpv2.ConditionReason = "SecretKeyNotFound"
	ReasonInvalidURL           xpv2.ConditionReason = "InvalidURL"
	ReasonConnecting           xpv2.ConditionReason = "Connecting"
	ReasonUnreachable          xpv2.ConditionReason = "Unreachable"
	ReasonAuthenticationFailed xpv2.ConditionReason = "AuthenticationFailed"
	ReasonNoAWSCredentials     xpv2.ConditionReason = "NoAWSCredentials"
	ReasonIAMLoginRefused      xpv2.ConditionReason = "IAMLoginRefused"
	ReasonTLSFailed            xpv2.ConditionReason = "TLSFailed"
	ReasonDatabaseNotFound     xpv2.ConditionReason = "DatabaseNotFound"
	ReasonMissingPrivilege     xpv2.ConditionReason = "MissingPrivilege"
	ReasonStandby              xpv2.ConditionReason = "Standby"
	ReasonReadOnly             xpv2.ConditionReason = "ReadOnly"
	ReasonRestoring            xpv2.ConditionReason = "Restoring"
	ReasonDatabaseBusy         xpv2.ConditionReason = "DatabaseBusy"
	ReasonNotCoderDatabase     xpv2.ConditionReason = "NotCoderDatabase"
	ReasonNotMigrated          xpv2.ConditionReason = "NotMigrated"
	ReasonSchemaTooOld         xpv2.ConditionReason = "SchemaTooOld"
	ReasonSchemaTooNew         xpv2.ConditionReason = "SchemaTooNew"
	ReasonDatabaseError        xpv2.ConditionReason = "DatabaseError"
	ReasonDeploymentMismatch   xpv2.ConditionReason = "DeploymentMismatch"
	ReasonCoderUnreachable     xpv2.ConditionReason = "CoderUnreachable"
	ReasonCoderMismatch        xpv2.ConditionReason = "CoderMismatch"
)

// Reasons why a token cannot be minted, published or revoked.
const (
	ReasonInvalidSpec         xpv2.ConditionReason = "InvalidSpec"
	ReasonUnknownScope        xpv2.ConditionReason = "UnknownScope"
	ReasonUnknownRole         xpv2.ConditionReason = "UnknownRole"
	ReasonUnknownOrganization xpv2.ConditionReason = "UnknownOrganization"
	ReasonUnknownResourceType xpv2.ConditionReason = "UnknownResourceType"
	ReasonUserConflict        xpv2.ConditionReason = "UserConflict"
	ReasonUserShared          xpv2.ConditionReason = "UserShared"
	ReasonUserSuspended       xpv2.ConditionReason = "UserSuspended"
	ReasonSecretConflict      xpv2.ConditionReason = "SecretConflict"
	ReasonMintLimited         xpv2.ConditionReason = "MintLimited"
	ReasonRenewsTooOften      xpv2.ConditionReason = "RenewsTooOften"
	ReasonAwaitingSecret      xpv2.ConditionReason = "AwaitingSecret"
	ReasonTokenNotFound       xpv2.ConditionReason = "TokenNotFound"
	ReasonRetiring            xpv2.ConditionReason = "Retiring"
	ReasonRevocationPending   xpv2.ConditionReason = "RevocationPending"
	ReasonResourceVanished    xpv2.ConditionReason = "ResourceVanished"
	ReasonRecordUnreadable    xpv2.ConditionReason = "RecordUnreadable"
	ReasonInvalidTemplate     xpv2.ConditionReason = "InvalidTemplate"
)

// Reasons why the provider cannot keep an object in Kubernetes as it should be.
const (
	ReasonKubernetesRefused xpv2.ConditionReason = "KubernetesRefused"
	ReasonKubernetesError   xpv2.ConditionReason = "KubernetesError"
	ReasonContested         xpv2.ConditionReason = "Contested"
)

// Reasons that only a config gives.
const (
	ReasonInUse     xpv2.ConditionReason = "InUse"
	ReasonNotOurKey xpv2.ConditionReason = "NotOurKey"
)

// Reasons that only a TokenPublication gives.
const (
	ReasonOperatorTokenNotFound xpv2.ConditionReason = "OperatorTokenNotFound"
)

// Reasons that only a TokenExchange gives.
const (
	ReasonNotServed     xpv2.ConditionReason = "NotServed"
	ReasonUnknownIssuer xpv2.ConditionReason = "UnknownIssuer"
	ReasonTooManyTokens xpv2.ConditionReason = "TooManyTokens"
)

// Reasons why a TokenConsumer is not ready.
const (
	ReasonTokenNotPublished xpv2.ConditionReason = "TokenNotPublished"
	ReasonWorkloadNotFound  xpv2.ConditionReason = "WorkloadNotFound"
	ReasonRollingOut        xpv2.ConditionReason = "RollingOut"
	ReasonNotHeld           xpv2.ConditionReason = "NotHeld"
	ReasonForbidden         xpv2.ConditionReason = "Forbidden"
)
