// Package permit defines what the provider tells the exchange service about one TokenExchange.
//
// A permit is a Secret in the service's namespace. It has all that an exchange needs, credentials included,
// so the service has no right outside that namespace. It exists only while the TokenExchange is allowed.
package permit

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
)

// Format is the only one that the service accepts. The two programs are upgraded one after the other,
// so it changes only with a field that an earlier service must not ignore.
const Format = 1

const dataKey = "permit.json"

// A Permit lets the service issue tokens.
type Permit struct {
	Format int
	// Exchange is the name of the TokenExchange. Owner and Series go into the names of its rows.
	Exchange      types.NamespacedName
	Owner, Series string

	Trust Trust
	// IssuedFrom is the end of the second that revokeAt names. Earlier identity tokens are refused.
	IssuedFrom time.Time
	Reusable   bool
	// Markers says where spent identity tokens are recorded. One that was issued before
	// MarkedFrom may have been traded without a marker there, and is refused unless it is reusable.
	Markers    coder.MarkerStore
	MarkedFrom time.Time

	Access   coder.Access
	Duration time.Duration

	Connection   coder.Connection
	DeploymentID string
	// SchemaVersion is that at which Access was last checked.
	SchemaVersion int64
	// URL is Coder's, or "".
	URL string
}

// SecretName returns the name of the Secret for a TokenExchange.
func SecretName(exchange types.NamespacedName) string {
	sum := sha256.Sum256([]byte(exchange.String()))
	return "permit-" + hex.EncodeToString(sum[:16])
}

// ToSecret returns a permit as it is stored. Its label for a token's ID has the series, and brings it into the provider's cache.
func (p Permit) ToSecret(namespace string) *corev1.Secret {
	p.Format = Format
	data, _ := json.Marshal(p) // Every field encodes.
	return &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: namespace, Name: SecretName(p.Exchange),
			Labels:      map[string]string{v1alpha1.LabelRole: v1alpha1.RolePermit, v1alpha1.LabelTokenID: p.Series},
			Annotations: map[string]string{v1alpha1.AnnotationOwner: path.Join(v1alpha1.TokenExchangeKind, p.Exchange.Namespace, p.Exchange.Name)},
		},
		Data: map[string][]byte{dataKey: data},
	}
}

// ErrNone is the error for a Secret that is missing, or on its way out.
var ErrNone = errors.New("there is no permit")

// FromSecret returns the permit in a Secret, which may be nil. An error never quotes the data, which has a password.
func FromSecret(s *corev1.Secret) (Permit, error) {
	var p Permit
	switch {
	case s == nil || s.DeletionTimestamp != nil:
		return Permit{}, ErrNone
	case json.Unmarshal(s.Data[dataKey], &p) != nil:
		return Permit{}, fmt.Errorf("the permit in Secret %s is damaged", s.Name)
	case p.Format != Format:
		return Permit{}, fmt.Errorf("the permit in Secret %s has format %d, and not %d; run the same version of the provider and the service", s.Name, p.Format, Format)
	}
	return p, nil
}

// SeriesIn returns the series that the service would issue under a Secret, or "".
func SeriesIn(s *corev1.Secret) string {
	p, _ := FromSecret(s) // Without a permit, the series is empty.
	return p.Series
}
