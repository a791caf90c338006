package kubelet

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"syscall"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	corev1 "k8s.io/api/core/v1"
)

func arguments(pod *corev1.Pod, image v1.Config) ([]string, error) {
	spec := pod.Spec.Containers[0]
	command := spec.Command
	if len(command) == 0 {
		command = image.Entrypoint
	}
	if len(command) == 0 {
		return nil, errors.New("cannot run an image that has no entrypoint")
	}
	return slices.Concat(command, spec.Args), nil
}

// expand replaces each $(NAME) in an argument or a variable by that variable's value.
func expand(text string, env map[string]string) string {
	for name, value := range env {
		text = strings.ReplaceAll(text, "$("+name+")", value)
	}
	return text
}

// user prefers the container's user to the pod's, and that to the image's.
func user(pod *corev1.Pod, image v1.Config) (syscall.Credential, error) {
	var uid, gid int64
	if _, err := fmt.Sscanf(image.User, "%d:%d", &uid, &gid); err != nil {
		return syscall.Credential{}, fmt.Errorf("cannot read the image's user %q: %w", image.User, err)
	}
	ofPod := cmp.Or(pod.Spec.SecurityContext, &corev1.PodSecurityContext{})
	ofContainer := cmp.Or(pod.Spec.Containers[0].SecurityContext, &corev1.SecurityContext{})
	uid = *cmp.Or(ofContainer.RunAsUser, ofPod.RunAsUser, &uid)
	gid = *cmp.Or(ofContainer.RunAsGroup, ofPod.RunAsGroup, &gid)
	if uid == 0 {
		return syscall.Credential{}, errors.New("cannot run a package as root")
	}
	return syscall.Credential{Uid: uint32(uid), Gid: uint32(gid)}, nil
}

func (k *kubelet) environment(c *container, image v1.Config) (map[string]string, error) {
	env := map[string]string{"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": k.APIServerPort}
	for _, pair := range slices.Concat(image.Env, k.Env) {
		name, value, _ := strings.Cut(pair, "=")
		env[name] = value
	}
	for _, variable := range c.pod.Spec.Containers[0].Env {
		value := expand(variable.Value, env)
		if variable.ValueFrom != nil {
			var err error
			if value, err = field(c.pod, variable.ValueFrom.FieldRef); err != nil {
				return nil, fmt.Errorf("cannot set %s: %w", variable.Name, err)
			}
		}
		env[variable.Name] = value
	}
	env["METRICS_BIND_ADDRESS"] = c.address(metricsPort)
	env["HEALTH_PROBE_BIND_ADDRESS"] = c.address(healthPort)
	env["ADDRESS"] = c.address(mainPort)
	return env, nil
}

// field is the part of the downward API that Crossplane's pods use.
func field(pod *corev1.Pod, selector *corev1.ObjectFieldSelector) (string, error) {
	if selector == nil {
		return "", errors.New("the sandbox supports no source but fieldRef")
	}
	if label, ok := strings.CutPrefix(selector.FieldPath, "metadata.labels['"); ok {
		return pod.Labels[strings.TrimSuffix(label, "']")], nil
	}
	value, ok := map[string]string{
		"metadata.name":           pod.Name,
		"metadata.namespace":      pod.Namespace,
		"metadata.uid":            string(pod.UID),
		"spec.nodeName":           pod.Spec.NodeName,
		"spec.serviceAccountName": pod.Spec.ServiceAccountName,
	}[selector.FieldPath]
	if !ok {
		return "", errors.New("the sandbox does not support the field " + strconv.Quote(selector.FieldPath))
	}
	return value, nil
}
