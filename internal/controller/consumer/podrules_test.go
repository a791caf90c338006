package consumer

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
)

func TestWhichTokensPodsMayHave(t *testing.T) {
	// Token a was replaced by b at minute 10, and b by the published token at minute 20.
	minute := func(n int) *metav1.Time { return &metav1.Time{Time: time.Date(2030, 1, 1, 0, n, 0, 0, time.UTC)} }
	pod := func(created int, started *metav1.Time) corev1.Pod {
		return corev1.Pod{ObjectMeta: metav1.ObjectMeta{CreationTimestamp: *minute(created)}, Status: corev1.PodStatus{StartTime: started}}
	}
	cases := map[string]struct {
		pods []corev1.Pod
		edit func(status *v1alpha1.OperatorTokenObservation, a *corev1.Secret)
		want []string
	}{
		"NoPod":                  {},
		"StartedSince":           {pods: []corev1.Pod{pod(21, minute(21))}},
		"StartedInBetween":       {pods: []corev1.Pod{pod(25, minute(25)), pod(15, minute(15))}, want: []string{"b"}},
		"StartedBeforeBoth":      {pods: []corev1.Pod{pod(0, minute(0))}, want: []string{"a", "b"}},
		"StartedAsItWasReplaced": {pods: []corev1.Pod{pod(20, minute(20))}, want: []string{"b"}},
		"StillPending":           {pods: []corev1.Pod{pod(5, nil)}, want: []string{"a", "b"}},
		"PendingUntilInBetween":  {pods: []corev1.Pod{pod(5, minute(15))}, want: []string{"b"}},
		"ItsSuccessorIsNotPublishedYet": {
			edit: func(status *v1alpha1.OperatorTokenObservation, _ *corev1.Secret) {
				status.Retiring[1].RevokeAfter = nil
			},
			want: []string{"b"},
		},
		"StatusIsLost": {
			edit: func(status *v1alpha1.OperatorTokenObservation, a *corev1.Secret) {
				*status, a.DeletionTimestamp = v1alpha1.OperatorTokenObservation{}, minute(30)
			},
			want: []string{"a", "b"},
		},
		"TheFirstHasExpired": {
			pods: []corev1.Pod{pod(0, minute(0))},
			edit: func(status *v1alpha1.OperatorTokenObservation, a *corev1.Secret) {
				status.Retiring, a.DeletionTimestamp = status.Retiring[1:], minute(30)
			},
			want: []string{"b"},
		},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			owner := &v1alpha1.OperatorToken{}
			owner.Status.AtProvider = v1alpha1.OperatorTokenObservation{
				ID: "c", DeploymentID: "deployment", Overlap: "30m",
				Retiring: []v1alpha1.RetiringToken{{ID: "a", RevokeAfter: minute(40)}, {ID: "b", RevokeAfter: minute(50)}},
			}
			others := make([]otherToken, 2)
			for i, id := range []string{"a", "b"} {
				others[i] = otherToken{owner: owner, secret: corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: id, Labels: map[string]string{v1alpha1.LabelTokenID: id}}}}
			}
			if tc.edit != nil {
				tc.edit(&owner.Status.AtProvider, &others[0].secret)
			}
			firstRead := minute(30).Time
			for i := range tc.pods {
				firstRead = earliestRead(firstRead, &tc.pods[i])
			}

			var got []string
			for _, secret := range secretsThatPodsMayHave(others, firstRead) {
				got = append(got, secret.Name)
			}
			if !slices.Equal(got, tc.want) {
				t.Errorf("got %v, want %v", got, tc.want)
			}
		})
	}
}
