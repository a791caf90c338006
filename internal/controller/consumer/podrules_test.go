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
	type status = v1alpha1.OperatorTokenObservation
	notReplaced := func(s *status, _, _ *otherToken) { s.Retiring[1].RevokeAfter = nil }
	ofAnotherResource := func(s *status, _, b *otherToken) { s.Retiring, b.isRelated = s.Retiring[:1], false }
	cases := map[string]struct {
		oldestPod time.Time
		edit      func(s *status, a, b *otherToken)
		want      []string
	}{
		"NoPod":                         {},
		"CreatedSince":                  {oldestPod: minute(21).Time},
		"CreatedInBetween":              {oldestPod: minute(15).Time, want: []string{"b"}},
		"CreatedBeforeBoth":             {oldestPod: minute(0).Time, want: []string{"a", "b"}},
		"CreatedAsItWasReplaced":        {oldestPod: minute(20).Time, want: []string{"b"}},
		"ItsSuccessorIsNotPublishedYet": {edit: notReplaced, want: []string{"b"}},
		"OfAnotherResource":             {oldestPod: minute(15).Time, edit: ofAnotherResource, want: []string{"b"}},
		"OfAnotherResourceWithNoPod":    {edit: ofAnotherResource},
		"TheDatabasesClockIsBehind": {
			oldestPod: minute(21).Time,
			edit:      func(_ *status, _, b *otherToken) { b.secret.CreationTimestamp = *minute(2) },
			want:      []string{"b"},
		},
		"StatusIsLost": {
			edit: func(s *status, a, _ *otherToken) { *s, a.secret.DeletionTimestamp = status{}, minute(30) },
			want: []string{"a", "b"},
		},
		"TheFirstHasExpired": {
			oldestPod: minute(0).Time,
			edit:      func(s *status, a, _ *otherToken) { s.Retiring, a.secret.DeletionTimestamp = s.Retiring[1:], minute(30) },
			want:      []string{"b"},
		},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			owner := &v1alpha1.OperatorToken{}
			owner.Status.AtProvider = status{
				ID: "c", DeploymentID: "deployment", Overlap: "30m",
				Retiring: []v1alpha1.RetiringToken{{ID: "a", RevokeAfter: minute(40)}, {ID: "b", RevokeAfter: minute(50)}},
			}
			others := make([]otherToken, 2)
			for i, id := range []string{"a", "b"} {
				others[i] = otherToken{owner: owner, isRelated: true, secret: corev1.Secret{ObjectMeta: metav1.ObjectMeta{
					Name: id, CreationTimestamp: *minute(0), Labels: map[string]string{v1alpha1.LabelTokenID: id},
					Annotations: map[string]string{v1alpha1.AnnotationIssuedAt: minute(0).Format(time.RFC3339)},
				}}}
			}
			if tc.edit != nil {
				tc.edit(&owner.Status.AtProvider, &others[0], &others[1])
			}

			var got []string
			for _, secret := range secretsThatPodsMayHave(others, tc.oldestPod, minute(30).Time) {
				got = append(got, secret.Name)
			}
			if !slices.Equal(got, tc.want) {
				t.Errorf("got %v, want %v", got, tc.want)
			}
		})
	}
}
