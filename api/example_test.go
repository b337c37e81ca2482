package api_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/muster/muster/api"
)

// greet runs a job, and copies its output.
func greet(ctx context.Context) error {
	client := api.NewClient("") // of the local agent
	defer client.Close()
	id, err := client.Submit(ctx, &api.Job{
		Command:   []string{"echo", "hello"},
		Resources: api.Resources{CPUs: api.CPU / 2, Mem: 64 * api.MiB},
	})
	if err != nil {
		return err
	}
	err = client.ReadOutput(ctx, api.Process{Job: id}, api.ReadFollow, func(out api.Output) error {
		_, err := os.Stdout.Write(out.Stdout)
		return err
	})
	if err != nil {
		return err
	}
	status, err := client.Wait(ctx, id, 0)
	if err == nil && status.State != api.Succeeded {
		err = fmt.Errorf("job %s %s: %s", id, status.State, status.Message)
	}
	return err
}

func Example() {
	if err := greet(context.Background()); err != nil {
		log.Fatal(err)
	}
}
