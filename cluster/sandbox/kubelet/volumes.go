package kubelet

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// Volumes are written once, so a token has to outlast any sandbox.
const tokenSeconds = 365 * 24 * 3600

// files maps paths in a volume to their content.
type files map[string][]byte

func (k *kubelet) writeVolumes(ctx context.Context, c *container) error {
	for _, mount := range c.pod.Spec.Containers[0].VolumeMounts {
		// The API server has checked that every mount has its volume.
		volume := c.pod.Spec.Volumes[slices.IndexFunc(c.pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })]
		if err := k.writeVolume(ctx, c.pod, volume, filepath.Join(c.root, mount.MountPath)); err != nil {
			return fmt.Errorf("cannot mount the volume %s: %w", mount.Name, err)
		}
	}
	return nil
}

func (k *kubelet) writeVolume(ctx context.Context, pod *corev1.Pod, volume corev1.Volume, dir string) error {
	var sources []corev1.VolumeProjection
	switch {
	case volume.EmptyDir != nil:
		return errors.Join(os.MkdirAll(dir, 0o755), os.Chmod(dir, 0o777))
	case volume.Projected != nil:
		sources = volume.Projected.Sources
	case volume.Secret != nil:
		sources = []corev1.VolumeProjection{{Secret: &corev1.SecretProjection{
			LocalObjectReference: corev1.LocalObjectReference{Name: volume.Secret.SecretName}, Items: volume.Secret.Items, Optional: volume.Secret.Optional,
		}}}
	case volume.ConfigMap != nil:
		sources = []corev1.VolumeProjection{{ConfigMap: &corev1.ConfigMapProjection{
			LocalObjectReference: volume.ConfigMap.LocalObjectReference, Items: volume.ConfigMap.Items,
		}}}
	default:
		return errors.New("the sandbox does not support its type")
	}
	for _, source := range sources {
		content, err := k.project(ctx, pod, source)
		if err != nil {
			return err
		}
		for path, data := range content {
			if err := writeFile(dir, path, data, 0o644); err != nil {
				return err
			}
		}
	}
	return nil
}

func (k *kubelet) project(ctx context.Context, pod *corev1.Pod, source corev1.VolumeProjection) (files, error) {
	content := files{}
	switch {
	case source.Secret != nil:
		secret, err := k.client.CoreV1().Secrets(pod.Namespace).Get(ctx, source.Secret.Name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) && ptr.Deref(source.Secret.Optional, false) {
			return content, nil
		}
		if err != nil {
			return nil, err
		}
		return pick(secret.Data, source.Secret.Items)
	case source.ConfigMap != nil:
		configMap, err := k.client.CoreV1().ConfigMaps(pod.Namespace).Get(ctx, source.ConfigMap.Name, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		maps.Copy(content, configMap.BinaryData)
		for key, text := range configMap.Data {
			content[key] = []byte(text)
		}
		return pick(content, source.ConfigMap.Items)
	case source.ServiceAccountToken != nil:
		token, err := k.token(ctx, pod)
		return files{source.ServiceAccountToken.Path: []byte(token)}, err
	case source.DownwardAPI != nil:
		for _, item := range source.DownwardAPI.Items {
			value, err := field(pod, item.FieldRef)
			if err != nil {
				return nil, err
			}
			content[item.Path] = []byte(value)
		}
		return content, nil
	}
	return nil, errors.New("the sandbox does not support one of its sources")
}

// pick returns the items under their paths, or everything if there are none.
func pick(all files, items []corev1.KeyToPath) (files, error) {
	if len(items) == 0 {
		return all, nil
	}
	picked := files{}
	for _, item := range items {
		data, ok := all[item.Key]
		if !ok {
			return nil, fmt.Errorf("there is no key %s", item.Key)
		}
		picked[item.Path] = data
	}
	return picked, nil
}

func (k *kubelet) token(ctx context.Context, pod *corev1.Pod) (string, error) {
	request := &authenticationv1.TokenRequest{Spec: authenticationv1.TokenRequestSpec{
		ExpirationSeconds: new(int64(tokenSeconds)),
		BoundObjectRef:    &authenticationv1.BoundObjectReference{APIVersion: "v1", Kind: "Pod", Name: pod.Name, UID: pod.UID},
	}}
	response, err := k.client.CoreV1().ServiceAccounts(pod.Namespace).CreateToken(ctx, pod.Spec.ServiceAccountName, request, metav1.CreateOptions{})
	if err != nil {
		return "", fmt.Errorf("cannot get a token for %s: %w", pod.Spec.ServiceAccountName, err)
	}
	return response.Status.Token, nil
}
