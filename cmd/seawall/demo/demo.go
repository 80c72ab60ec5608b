// Package demo starts a cluster and a site on loopback, floods it, and tells what happens.
// It sends traffic only to the cluster that it started.
package demo

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"time"

	"golang.org/x/term"

	"github.com/seawall-project/seawall/cmd/seawall/cli"
)

// Command is `seawall demo`.
type Command struct {
	JSON bool `help:"Print the measurements as JSON, and tell the story on standard error."`
}

// Run plays the demo. It fails unless the flood is blocked and every visitor served.
func (c *Command) Run(ctx context.Context) error {
	to := os.Stdout
	if c.JSON {
		to = os.Stderr
	}
	colour := term.IsTerminal(int(to.Fd())) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
	out := &narrator{to: to, colour: colour}

	result, err := measure(ctx, out)
	if ctx.Err() != nil {
		return errors.New("the demo was interrupted")
	} else if err != nil {
		return err
	}
	out.closing(result)
	if c.JSON {
		err = cli.PrintJSON(result)
	}
	if refused := result.Visitors.Refused; refused > 0 {
		return fmt.Errorf("%d of the visitors' requests were refused", refused)
	}
	return err
}

func measure(ctx context.Context, out *narrator) (*Result, error) {
	began := time.Now()
	out.opening()
	site, err := startSite()
	if err != nil {
		return nil, err
	}
	defer site.server.Close()

	cluster, err := startCluster(ctx, site.url)
	if err != nil {
		return nil, err
	}
	out.clusterIsUp(cluster, time.Since(began))

	// A transport of its own takes no proxy from the environment.
	transport := &http.Transport{ResponseHeaderTimeout: 20 * time.Second, MaxIdleConnsPerHost: visitorCount}
	s := &story{cluster: cluster, site: site, out: out, transport: transport}
	err = s.play(ctx)
	transport.CloseIdleConnections()
	if err := cluster.stop(err); err != nil {
		return nil, err
	}
	s.result.Seconds = time.Since(began).Seconds()
	return &s.result, nil
}
