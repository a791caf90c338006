package keys

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
)

// A server is a database of Coder's.
type server struct {
	deploymentID string
	// problem is set if the server does not answer.
	problem *problem.Problem
	// accounts are by the names under which the provider created them.
	accounts map[string]*coder.Account
	rows     []coder.Row
}

// key returns the key whose ID is ten times one letter, such as "a".
func key(letter string) coder.Key {
	k, _ := coder.ParseKey([]byte(id(letter) + "-" + strings.Repeat(letter, 22)))
	return k
}

func id(letter string) string { return strings.Repeat(letter, 10) }

func lettersOf(ids []string) string {
	var letters []string
	for _, id := range ids {
		letters = append(letters, id[:1])
	}
	slices.Sort(letters)
	return strings.Join(letters, " ")
}

func connectionTo(host string) coder.Connection {
	return coder.Connection{Hosts: []coder.Host{{Name: host}}}
}

func address(host string) string { return connectionTo(host).Address() }

func keyRow(letter, name string, createdAt time.Time) coder.Row {
	return coder.Row{ID: id(letter), Name: name, Hash: key(letter).Hash(), CreatedAt: createdAt, ExpiresAt: createdAt.Add(lifetime)}
}

func tokenRow(letter, owner string, createdAt time.Time) coder.Row {
	return keyRow(letter, coder.RowName(owner, id(letter)), createdAt)
}

// sessionRow and workspaceRow are other keys, which outlive every token.
func sessionRow(letter string, createdAt time.Time) coder.Row {
	row := keyRow(letter, "", createdAt)
	row.ExpiresAt = createdAt.Add(100 * lifetime)
	return row
}

func workspaceRow(letter string, createdAt time.Time) coder.Row {
	row := sessionRow(letter, createdAt)
	row.Name = "workspace_session_token"
	return row
}

// account returns one of the provider's users, and creates it if need be.
func (s *server) account(name string) *coder.Account {
	if s.accounts[name] == nil {
		s.accounts[name] = &coder.Account{ID: name, CreatedAs: name, User: coder.User{Name: name}}
	}
	return s.accounts[name]
}

func (s *server) add(user string, rows ...coder.Row) {
	for _, row := range rows {
		row.User = s.account(user)
		s.rows = append(s.rows, row)
	}
}

func (s *server) delete(ids ...string) {
	s.rows = slices.DeleteFunc(slices.Clone(s.rows), func(row coder.Row) bool { return slices.Contains(ids, row.ID) })
}

func (s *server) validKeysOf(user string, now time.Time) []coder.Row {
	return slices.DeleteFunc(slices.Clone(s.rows), func(row coder.Row) bool { return row.User.CreatedAs != user || !row.ExpiresAt.After(now) })
}

// view shows what a poll does: the tokens, and only a count of the other keys.
func (s *server) view(user string) coder.View {
	if s.problem != nil {
		return coder.View{Problem: s.problem}
	}
	v := coder.View{Identity: coder.Identity{DeploymentID: s.deploymentID}}
	v.Rows = slices.DeleteFunc(slices.Clone(s.rows), func(row coder.Row) bool { return row.Owner() == "" })
	for _, name := range slices.Sorted(maps.Keys(s.accounts)) {
		account := *s.accounts[name]
		for _, row := range s.rows {
			if row.Owner() != "" || row.User.ID != account.ID {
				continue
			}
			account.OtherKeys++
			if account.OtherKeys == 1 || row.CreatedAt.Before(account.OldestOtherKey) {
				account.OldestOtherKey = row.CreatedAt
			}
		}
		v.Accounts = append(v.Accounts, &account)
		if account.Name == user {
			v.User = &account
		}
	}
	return v
}
