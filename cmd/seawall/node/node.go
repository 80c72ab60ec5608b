// Package node holds the commands that act on one machine's node: running it, and founding a cluster on it.
package node

import (
	"context"
	"log/slog"

	"github.com/seawall-project/seawall/center"
	"github.com/seawall-project/seawall/edge"
)

type configFlag struct {
	Config string `required:"" placeholder:"FILE" help:"The node file."`
}

// Center is `seawall center`.
type Center struct{ configFlag }

// Run serves until ctx ends.
func (c *Center) Run(ctx context.Context, log *slog.Logger) error {
	config, err := center.LoadConfig(c.Config)
	if err != nil {
		return err
	}
	node, err := center.Open(ctx, config, log.With("node", config.Name))
	if err != nil {
		return err
	}
	return node.Run(ctx)
}

// Edge is `seawall edge`.
type Edge struct{ configFlag }

// Run serves until ctx ends.
func (e *Edge) Run(ctx context.Context, log *slog.Logger) error {
	config, err := edge.LoadConfig(e.Config)
	if err != nil {
		return err
	}
	node, err := edge.Open(config, log.With("node", config.Name))
	if err != nil {
		return err
	}
	return node.Run(ctx)
}
