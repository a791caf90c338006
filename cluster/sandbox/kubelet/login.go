package kubelet

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/google/go-containerregistry/pkg/authn"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// login returns what the pod's pull secrets have for a registry. The node has no credentials of its own.
func (k *kubelet) login(ctx context.Context, pod *corev1.Pod, registry string) (authn.Authenticator, error) {
	for _, ref := range pod.Spec.ImagePullSecrets {
		secret, err := k.client.CoreV1().Secrets(pod.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
		if err != nil {
			return nil, fmt.Errorf("cannot get the pull secret %s: %w", ref.Name, err)
		}
		var config struct {
			Auths map[string]authn.AuthConfig `json:"auths"`
		}
		if err := json.Unmarshal(secret.Data[corev1.DockerConfigJsonKey], &config); err != nil {
			return nil, fmt.Errorf("cannot read the pull secret %s: %w", ref.Name, err)
		}
		if auth, ok := config.Auths[registry]; ok {
			return authn.FromConfig(auth), nil
		}
	}
	return authn.Anonymous, nil
}
