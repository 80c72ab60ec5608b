// Package api is the center's HTTP front: it checks tokens, and takes each call to
// the leader. The routes themselves live with their features.
package api

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/seawall-project/seawall/center/control"
	"github.com/seawall-project/seawall/center/store"
	"github.com/seawall-project/seawall/pkg/httpapi"
	"github.com/seawall-project/seawall/pkg/wire"
)

// leaderWait is how long a call waits out an election.
const leaderWait = 2500 * time.Millisecond

// API is safe for concurrent use once its routes are added.
type API struct {
	store  *store.Store
	leader *control.Leader
	mux    *http.ServeMux
}

// New makes an API with no routes.
func New(s *store.Store, leader *control.Leader) *API {
	return &API{store: s, leader: leader, mux: http.NewServeMux()}
}

// route is a handler as the mux holds it. It hands its error back, so that the call can move to a new leader.
type route struct {
	handle httpapi.Handler
	local  bool
}

type errorKey struct{}

func (rt route) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if into, ok := r.Context().Value(errorKey{}).(*error); ok {
		*into = rt.handle(w, r)
	}
}

// Handle adds a route that runs on the leader. It may return the store's errors as
// they are; after store.ErrNotLeader it is run again on the new leader.
func (a *API) Handle(pattern string, handle httpapi.Handler) {
	a.mux.Handle(pattern, route{handle, false})
}

// HandleLocal adds a route that every center answers itself, with or without a quorum.
func (a *API) HandleLocal(pattern string, handle httpapi.Handler) {
	a.mux.Handle(pattern, route{handle, true})
}

// Serve answers an operator's call.
func (a *API) Serve(w http.ResponseWriter, r *http.Request) error {
	authorization := r.Header.Get("Authorization")
	_, known := wire.Operator(a.store.Callers(), authorization)
	handler, routeErr := httpapi.Route(a.mux, w, r)
	rt, _ := handler.(route)
	// A follower may not have heard of a new token yet, so it leaves the verdict to a leader if there is one.
	leader, _ := a.store.Leader()
	if routeErr != nil || rt.local || !known && (leader == "" || authorization == "") {
		return a.run(w, r)
	}
	body, err := httpapi.ReadBody(r)
	if err != nil {
		return err
	}
	for deadline := time.Now().Add(leaderWait); ; time.Sleep(10 * time.Millisecond) {
		if a.store.Leading() {
			r.Body = io.NopCloser(bytes.NewReader(body))
			err = a.runAsLeader(w, r)
		} else {
			err = a.forward(w, r, body)
		}
		if !errors.Is(err, store.ErrNotLeader) {
			return err
		}
		if time.Now().After(deadline) || r.Context().Err() != nil {
			w.Header().Set("Retry-After", "1")
			return httpapi.Errorf(http.StatusServiceUnavailable, "no center leads, so the call had no effect: a majority of the voting centers must be up and able to reach each other. Each edge still takes commands with --admin")
		}
	}
}

func (a *API) runAsLeader(w http.ResponseWriter, r *http.Request) error {
	// Without this, a deposed leader could answer from an old state.
	if err := a.store.ConfirmLeading(); err != nil {
		return err
	}
	switch err := a.run(w, r); {
	case errors.Is(err, store.ErrUnknown):
		return httpapi.Errorf(http.StatusGatewayTimeout, "%v", err)
	case errors.Is(err, store.ErrFull):
		return httpapi.Errorf(http.StatusConflict, "%v: lift some first", err)
	default:
		return err
	}
}

func (a *API) run(w http.ResponseWriter, r *http.Request) error {
	r, err := httpapi.Authenticate(w, r, a.store.Callers())
	if err != nil {
		return err
	}
	if _, err := httpapi.Route(a.mux, w, r); err != nil {
		return err
	}
	a.mux.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), errorKey{}, &err)))
	return err
}
