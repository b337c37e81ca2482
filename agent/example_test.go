package agent_test

import (
	"context"
	"log"
	"os"
	"os/signal"

	"github.com/muster/muster/agent"
)

// This is the main of a program that runs a node until Ctrl-C.
func Example() {
	agent.ServeAsChild()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if err := agent.Run(ctx, agent.Config{Name: "n1", Join: os.Getenv("TOKEN")}); err != nil {
		log.Print(err)
	}
}
