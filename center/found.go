package center

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"path/filepath"
	"time"

	"github.com/seawall-project/seawall/center/members"
	"github.com/seawall-project/seawall/center/settings"
	"github.com/seawall-project/seawall/center/store"
	"github.com/seawall-project/seawall/pkg/disk"
	"github.com/seawall-project/seawall/pkg/pki"
	"github.com/seawall-project/seawall/pkg/wire"
	pb "github.com/seawall-project/seawall/proto"
)

// TokenFile holds an operator's token, in the directory of the center that founded a cluster.
const TokenFile = "operator-token"

// ErrExists says that founding would overwrite a cluster.
var ErrExists = errors.New("it already holds a center's state")

// Founded describes a cluster of one stopped center, which others can join.
type Founded struct {
	Token     string `json:"token"`
	TokenFile string `json:"token_file"`
	Authority string `json:"authority_file"`
	Policies  int    `json:"policies"`
	// Dropped are the centers that must join again with an empty directory.
	Dropped []string `json:"dropped_centers,omitempty"`
	// Aside is where the old Raft state was moved.
	Aside string `json:"old_state,omitempty"`
}

// origin is what a cluster is founded on.
type origin struct {
	view      *store.View
	authority *pki.Authority
	entries   []*pb.Entry
}

// Init makes a new cluster's authority, keys and first operator token.
func Init(config *Config, rulesSource []byte, log *slog.Logger) (*Founded, error) {
	return found(config, "init", log, func(*pki.Identity) (origin, error) {
		if store.Exists(config.Dir) {
			return origin{}, fmt.Errorf("%s: %w", config.Dir, ErrExists)
		}
		authority, err := pki.NewAuthority()
		return origin{store.NewView(nil), authority, settings.First(rulesSource, time.Now())}, err
	})
}

// Restore makes a cluster from a backup. Its edges carry on with the certificates they have.
func Restore(config *Config, backup io.Reader, log *slog.Logger) (*Founded, error) {
	return found(config, "restore", log, func(*pki.Identity) (origin, error) {
		view, authority, err := store.ReadBackup(backup)
		return origin{view: view, authority: authority}, err
	})
}

// Recover makes a cluster from one survivor of a lost quorum.
func Recover(config *Config, log *slog.Logger) (*Founded, error) {
	return found(config, "recover", log, func(identity *pki.Identity) (origin, error) {
		if !store.Exists(config.Dir) || !identity.Joined() {
			return origin{}, fmt.Errorf("%s holds no center's state: restore a backup instead", config.Dir)
		}
		view, err := store.Salvage(config.Dir, log)
		return origin{view: view, authority: identity.Authority()}, err
	})
}

func found(config *Config, how string, log *slog.Logger, begin func(*pki.Identity) (origin, error)) (*Founded, error) {
	lock, err := disk.Claim(config.Dir)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	identity, err := pki.OpenIdentity(config.Dir)
	if err != nil {
		return nil, err
	}
	from, err := begin(identity)
	if err != nil {
		return nil, err
	}
	if err := certify(config, identity, from.authority); err != nil {
		return nil, err
	}
	founded := &Founded{
		Token: "swop1." + rand.Text(), TokenFile: filepath.Join(config.Dir, TokenFile),
		Authority: filepath.Join(config.Dir, pki.AuthorityFile), Policies: from.view.Len(),
	}
	now, self, entries := time.Now(), identity.Peer(), from.entries
	for name, member := range wire.Members.All(from.view.Tables) {
		if member.GetRole() != pb.Role_ROLE_CENTER {
			continue
		}
		if entries = append(entries, members.Expel(from.view.Tables, member, false, now)...); name != self.Name {
			founded.Dropped = append(founded.Dropped, name)
		}
	}
	entries = append(entries,
		wire.Refusals.Delete(self.KeyID()),
		wire.Members.Put(self.Name, &pb.Member{
			Name: self.Name, Role: self.Role, KeyHash: bytes.Clone(self.KeyHash[:]), Joined: now.UnixNano(), Control: string(config.Control.Advertise),
		}),
		wire.Tokens.Put(wire.HashSecret(founded.Token), &pb.OperatorToken{Name: operatorName(how, now), Created: now.UnixNano()}))
	if err := disk.WriteFile(founded.TokenFile, []byte(founded.Token+"\n")); err != nil {
		return nil, err
	}
	founded.Aside, err = store.Seed(config.Dir, self.Name, string(config.Control.Advertise), from.view, entries, log)
	return founded, err
}

func operatorName(how string, now time.Time) string {
	if how == "init" {
		return "operator"
	}
	return how + "-" + now.UTC().Format("20060102-150405")
}

func (c *Center) serveBackup(w http.ResponseWriter, _ *http.Request) error {
	c.judge.Checkpoint()
	w.Header().Set("Content-Type", "application/octet-stream")
	w.Header().Set("Cache-Control", "no-store")
	if err := store.WriteBackup(w, c.store.View(), c.identity.Authority(), c.store.Now()); err != nil {
		// The status is sent. The caller knows a cut backup by its missing last frame.
		c.log.Warn("a backup was cut short", "error", err)
	}
	return nil
}
