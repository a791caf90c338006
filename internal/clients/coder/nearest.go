package coderdb

import (
	"cmp"
	"slices"
	"strings"
)

const suggestions = 3

// nearestScopes returns the known scopes that were most likely meant, the nearest first.
func nearestScopes(typed string, known []string) []string {
	typed = strings.ToLower(typed)
	distances := make(map[string]int, len(known))
	for _, scope := range known {
		distances[scope] = editDistance(typed, scope)
		// Someone may have typed only one half, as in "all" for "coder:all".
		if resource, action, _ := strings.Cut(scope, ":"); typed == resource || typed == action {
			distances[scope] = 0
		}
	}
	nearest := slices.SortedFunc(slices.Values(known), func(a, b string) int {
		return cmp.Or(cmp.Compare(distances[a], distances[b]), cmp.Compare(a, b))
	})
	return nearest[:min(len(nearest), suggestions)]
}

// editDistance counts the bytes to insert, delete or replace to turn a into b.
func editDistance(a, b string) int {
	// previous[j] is the distance from the part of a that is done to b[:j].
	previous := make([]int, len(b)+1)
	for j := range previous {
		previous[j] = j
	}
	for i := range len(a) {
		next := make([]int, len(b)+1)
		next[0] = i + 1
		for j := range len(b) {
			replaced := previous[j]
			if a[i] != b[j] {
				replaced++
			}
			next[j+1] = min(replaced, previous[j+1]+1, next[j]+1)
		}
		previous = next
	}
	return previous[len(b)]
}
