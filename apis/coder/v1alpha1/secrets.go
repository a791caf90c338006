package v1alpha1

// The keys of a published Secret. A token's own Secret has the first three.
const (
	KeyToken             = "token"
	KeyTokenID           = "tokenID"
	KeyDeploymentID      = "deploymentID"
	KeyCoderSessionToken = "CODER_SESSION_TOKEN"
	KeyURL               = "url"
	KeyCoderURL          = "CODER_URL"
)

// Labels on the Secrets that the provider writes.
const (
	// LabelTokenID is the ID of the token in a Secret. Any Secret that has it
	// holds that token.
	LabelTokenID = "coder.crossplane.io/token-id"
	// LabelRole says what a Secret is for: RoleToken, RolePublished, RoleRecord or RolePermit.
	LabelRole = "coder.crossplane.io/role"
	// LabelControlPlane is on everything that belongs to one ControlPlane.
	LabelControlPlane = "coder.crossplane.io/control-plane"
)

// The values of LabelRole.
const (
	// RoleToken is the immutable Secret of one token. Holds are put on it.
	RoleToken = "token"
	// RolePublished is a Secret that always has the current token.
	RolePublished = "published"
	// RoleRecord is a revocation record, in the provider's namespace.
	RoleRecord = "record"
	// RolePermit lets the exchange service issue the tokens of one TokenExchange. It is in the service's namespace.
	RolePermit = "permit"
	// RoleLedger is on the ConfigMaps in the provider's namespace that remember revoked keys.
	RoleLedger = "ledger"
)

// Annotations that the provider and the function write.
const (
	// AnnotationOwner marks a Secret as ours: <kind>/<name> of its resource.
	AnnotationOwner = "coder.crossplane.io/owner"
	// AnnotationPublishedAs is the name that a published Secret was written under. A
	// Secret with another name is a copy, and is never changed or deleted.
	AnnotationPublishedAs = "coder.crossplane.io/published-as"
	// AnnotationIssuedAt puts the token Secrets of one resource in order.
	AnnotationIssuedAt = "coder.crossplane.io/issued-at"
	// AnnotationReplacedAt is on a published Secret under an earlier name. It says
	// when the new name took over.
	AnnotationReplacedAt = "coder.crossplane.io/replaced-at"
	// AnnotationTemplateKeys lists the labels, annotations and keys that came from secretTemplate.
	AnnotationTemplateKeys = "coder.crossplane.io/template-keys"
	// AnnotationURL is on the Secret of each token. It is the URL that is published with
	// that token, and is empty if there is none.
	AnnotationURL = "coder.crossplane.io/url"
	// AnnotationContent is a digest of the keys that the provider wrote in a published Secret.
	AnnotationContent = "coder.crossplane.io/content"
	// AnnotationRevised is "true" on a published Secret whose keys have changed since it got its token.
	AnnotationRevised = "coder.crossplane.io/revised"
	// AnnotationRetire, when "true" on an OperatorToken, stops it from minting. Its
	// last token is then revoked like a replaced one. The function sets it after a move.
	AnnotationRetire = "coder.crossplane.io/retire"
	// AnnotationServed is set on a TokenExchange before its first permit. Unlike the record and the status, it is not lost by itself.
	AnnotationServed = "coder.crossplane.io/served"
)

// HoldPrefix starts each finalizer that holds a token. The holder's name follows.
const HoldPrefix = "hold.coder.crossplane.io/"

// RolloutPrefix starts the pod template annotation in which a TokenConsumer
// writes the token's ID. The holder's name follows. If the Secret is revised, a dot
// and its digest follow the ID.
const RolloutPrefix = "token.coder.crossplane.io/"
