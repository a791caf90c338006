package consumer

import (
	"fmt"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/secrets"
	"github.com/crossplane-contrib/provider-coder/internal/secrets/publish"
	"github.com/crossplane-contrib/provider-coder/internal/secrets/secretcache"
)

// tokenSecret returns the Secret of the token whose ID is ten times one letter. Tokens
// are issued in alphabetical order. Those up to "m" belong to one OperatorToken, those
// up to "w" to a second, and the rest to a third.
func tokenSecret(letter string, edits ...func(*corev1.Secret)) corev1.Secret {
	key, _ := coder.ParseKey([]byte(strings.Repeat(letter, 10) + "-" + strings.Repeat(letter, 22)))
	owner := publish.Owner{Owner: secrets.Owner{Kind: v1alpha1.OperatorTokenKind, Name: fmt.Sprint("token-", letter > "m", letter > "w")}}
	s := owner.RenderToken(secrets.TokenSecret{Key: key, IssuedAt: time.Unix(int64(letter[0]), 0)}, v1alpha1.SecretTemplate{})
	for _, edit := range edits {
		edit(s)
	}
	return *s
}

func terminating(s *corev1.Secret) { s.DeletionTimestamp = new(metav1.Now()) }
func published(s *corev1.Secret)   { s.Name = "published" }

// letters returns the letter of each token.
func letters(list ...corev1.Secret) string {
	var joined strings.Builder
	for i := range list {
		joined.WriteString(secretcache.TokenID(&list[i])[:1])
	}
	return joined.String()
}

func TestWhichTokenIsPublished(t *testing.T) {
	otherSecretHalf := func(s *corev1.Secret) { s.Data[v1alpha1.KeyToken] = []byte("aaaaaaaaaa-" + strings.Repeat("x", 22)) }
	cases := map[string]struct {
		published  corev1.Secret
		candidates []corev1.Secret
		want       string
	}{
		"TheSameToken":        {tokenSecret("b", published), []corev1.Secret{tokenSecret("a"), tokenSecret("b", published), tokenSecret("b")}, "b"},
		"NoTokenSecret":       {tokenSecret("a", published), []corev1.Secret{tokenSecret("a", published)}, ""},
		"OnlyTheIDIsTheSame":  {tokenSecret("a", published, otherSecretHalf), []corev1.Secret{tokenSecret("a")}, ""},
		"ItsSecretIsGoing":    {tokenSecret("a", published), []corev1.Secret{tokenSecret("a", terminating)}, ""},
		"ThePublishedIsEmpty": {corev1.Secret{}, []corev1.Secret{tokenSecret("a")}, ""},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			var got string
			if found := tokenSecretOf(&tc.published, tc.candidates); found != nil {
				got = letters(*found)
			}
			if got != tc.want {
				t.Errorf("got %q, want %q", got, tc.want)
			}
		})
	}
}

func TestWhichTokensAreHeld(t *testing.T) {
	cases := map[string]struct{ live, held, current, want string }{
		"AlreadyHeld":             {live: "abc", held: "c", current: "c", want: ""},
		"ARotationAddsOne":        {live: "abc", held: "b", current: "c", want: "c"},
		"NewConsumer":             {live: "cba", current: "c", want: "abc"},
		"AfterAFailedWrite":       {live: "xna", held: "a", current: "x", want: "nx"},
		"NewConsumerDuringAMove":  {live: "abn", current: "n", want: "abn"},
		"AMoveAndARotationAtOnce": {live: "ano", held: "a", current: "o", want: "no"},
		"TwoMovesAtOnce":          {live: "anx", held: "a", current: "x", want: "nx"},
		"AMoveAndBackAtOnce":      {live: "abn", held: "a", current: "b", want: "nb"},
		"AReleasedTokenStaysSo":   {live: "ano", held: "n", current: "o", want: "o"},
	}
	secretsOf := func(tokens string) []corev1.Secret {
		var list []corev1.Secret
		for _, letter := range tokens {
			list = append(list, tokenSecret(string(letter)))
		}
		return list
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			// A published Secret and a Secret that is being deleted can never be held.
			related := append(secretsOf(tc.live), tokenSecret(tc.current, published), tokenSecret("m", terminating))
			if got := letters(secretsToHold(new(tokenSecret(tc.current)), related, secretsOf(tc.held))...); got != tc.want {
				t.Errorf("got %q, want %q", got, tc.want)
			}
		})
	}
}

func TestWhenAHoldIsOfNoMoreUse(t *testing.T) {
	deleted := &v1alpha1.OperatorToken{ObjectMeta: metav1.ObjectMeta{DeletionTimestamp: new(metav1.Now())}}
	cases := map[string]struct {
		secret corev1.Secret
		owner  *v1alpha1.OperatorToken
		want   bool
	}{
		"OwnerGone":                 {tokenSecret("a", terminating), nil, true},
		"OwnerBeingDeleted":         {tokenSecret("a", terminating), deleted, true},
		"OwnerStillKeepsTheToken":   {tokenSecret("a", terminating), &v1alpha1.OperatorToken{}, false},
		"OrphanedSecretIsStillLive": {tokenSecret("a"), nil, false},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			if got := isOfDeletedResource(&tc.secret, tc.owner); got != tc.want {
				t.Errorf("got %t, want %t", got, tc.want)
			}
		})
	}
}

func TestWhenARolloutNeedsNoMoreWatching(t *testing.T) {
	cases := map[string]struct {
		applied string
		holds   int
		want    bool
	}{
		"AppliedAndReleased":    {"new", 1, true},
		"AnOlderTokenIsHeld":    {"new", 2, false},
		"AnOlderTokenIsApplied": {"old", 1, false},
		"StatusWasLost":         {"", 1, false},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			c := &v1alpha1.TokenConsumer{Status: v1alpha1.TokenConsumerStatus{AppliedTokenID: tc.applied}}
			if got := hasFinishedRollout(c, "new", tc.holds); got != tc.want {
				t.Errorf("got %t, want %t", got, tc.want)
			}
		})
	}
}

func TestWhatAWorkloadsStatusMustShow(t *testing.T) {
	cases := map[string]struct {
		observedGeneration int64
		wanted, updated    int32
		want               string
	}{
		"Complete":             {2, 3, 3, ""},
		"ScaledToZero":         {2, 0, 0, ""},
		"OldStatusOfOldPods":   {1, 3, 3, "its controller has not seen the latest change"},
		"OldStatusWithoutPods": {1, 0, 0, "its controller has not seen the latest change"},
		"Partly":               {2, 3, 2, "not all its pods are updated"},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			w := &workload{
				object:             &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Generation: 2}},
				observedGeneration: tc.observedGeneration, wantedPods: tc.wanted, updatedPods: tc.updated,
			}
			if got := whyStatusIsBehind(w); got != tc.want {
				t.Errorf("got %q, want %q", got, tc.want)
			}
		})
	}
}

func TestWhichPodsMayBeRunning(t *testing.T) {
	for phase, want := range map[corev1.PodPhase]bool{
		corev1.PodPending: true, corev1.PodRunning: true, corev1.PodUnknown: true, corev1.PodSucceeded: false, corev1.PodFailed: false,
	} {
		terminating := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{DeletionTimestamp: new(metav1.Now())}, Status: corev1.PodStatus{Phase: phase}}
		if got := mayBeRunning(terminating); got != want {
			t.Errorf("%s: got %t", phase, got)
		}
	}
}

func TestWhichPodsBelongToAWorkload(t *testing.T) {
	controlledBy := func(kind, name string) []metav1.OwnerReference {
		return []metav1.OwnerReference{{Kind: kind, Name: name, UID: types.UID(name), Controller: new(true)}}
	}
	replicaSets := []appsv1.ReplicaSet{
		{ObjectMeta: metav1.ObjectMeta{UID: "ours", OwnerReferences: controlledBy("Deployment", "app")}},
		{ObjectMeta: metav1.ObjectMeta{UID: "theirs", OwnerReferences: controlledBy("Deployment", "other")}},
		{ObjectMeta: metav1.ObjectMeta{UID: "orphaned"}},
		{ObjectMeta: metav1.ObjectMeta{UID: "rolled", OwnerReferences: controlledBy("Rollout", "app")}},
		{ObjectMeta: metav1.ObjectMeta{UID: "rolled-by-another", OwnerReferences: controlledBy("Rollout", "other")}},
	}
	cases := map[string]struct {
		kind   string
		owners []metav1.OwnerReference
		want   bool
	}{
		"OurReplicaSet":            {"Deployment", controlledBy("ReplicaSet", "ours"), true},
		"AnotherDeployments":       {"Deployment", controlledBy("ReplicaSet", "theirs"), false},
		"OrphanedReplicaSet":       {"Deployment", controlledBy("ReplicaSet", "orphaned"), true},
		"DeletedReplicaSet":        {"Deployment", controlledBy("ReplicaSet", "gone"), true},
		"NoOwner":                  {"Deployment", nil, true},
		"AJobWithTheSameLabels":    {"Deployment", controlledBy("Job", "app"), false},
		"ARolloutOfOurTemplate":    {"Deployment", controlledBy("ReplicaSet", "rolled-by-another"), true},
		"OurRollout":               {"Rollout", controlledBy("ReplicaSet", "rolled"), true},
		"AnotherRollout":           {"Rollout", controlledBy("ReplicaSet", "rolled-by-another"), false},
		"OurStatefulSet":           {"StatefulSet", controlledBy("StatefulSet", "app"), true},
		"AnotherStatefulSet":       {"StatefulSet", controlledBy("StatefulSet", "other"), false},
		"ADeploymentOfTheSameName": {"DaemonSet", controlledBy("ReplicaSet", "ours"), false},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			w := &workload{kind: tc.kind, object: &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Name: "app"}}}
			if got := mayBelongTo(w, metav1.GetControllerOf(&metav1.ObjectMeta{OwnerReferences: tc.owners}), replicaSets); got != tc.want {
				t.Errorf("got %t, want %t", got, tc.want)
			}
		})
	}
}

func TestWhenOlderPodsCannotLogIn(t *testing.T) {
	held := func(id, deploymentID string, isRevoked bool) corev1.Secret {
		s := corev1.Secret{Data: map[string][]byte{v1alpha1.KeyDeploymentID: []byte(deploymentID)}}
		s.Labels = map[string]string{v1alpha1.LabelTokenID: id}
		if isRevoked {
			s.DeletionTimestamp = new(metav1.Now())
		}
		return s
	}
	for name, tc := range map[string]struct {
		applied, revision string
		earlier           []corev1.Secret
		want              bool
	}{
		"ANewConsumer":                 {"", "", nil, false},
		"ANewConsumerOfARevisedSecret": {"", "abc", nil, false},
		"ARotation":                    {"old", "", []corev1.Secret{held("old", "ours", false)}, false},
		"ARevokedToken":                {"old", "", []corev1.Secret{held("old", "ours", true)}, true},
		"ATokenThatIsGone":             {"old", "", nil, true},
		"AMoveToAnotherCoder":          {"old", "", []corev1.Secret{held("old", "theirs", false)}, true},
		"ANewURL":                      {"new", "abc", nil, true},
		"ANewURLDuringARotation":       {"old", "abc", []corev1.Secret{held("old", "ours", false)}, false},
	} {
		c := &v1alpha1.TokenConsumer{Status: v1alpha1.TokenConsumerStatus{AppliedTokenID: tc.applied}}
		m := mark{tokenID: "new", deploymentID: "ours", revision: tc.revision}
		if got := olderPodsCannotLogIn(c, append(tc.earlier, held("new", "ours", false)), m); got != tc.want {
			t.Errorf("%s: got %t, want %t", name, got, tc.want)
		}
	}
}

func TestAPodThatIsCreatedAgainIsNotDeletedAgain(t *testing.T) {
	second := time.Unix(1000, 0)
	kubeletsHaveAt := second.Add(time.Second / 2)
	for createdAt, want := range map[time.Time]int{second.Add(-time.Second): 1, second: 0, second.Add(time.Minute): 0} {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(createdAt)}}
		if got := podsThatMayLack([]*corev1.Pod{pod}, kubeletsHaveAt); len(got) != want {
			t.Errorf("of a pod from %s, %d are deleted, want %d", createdAt, len(got), want)
		}
	}
}
