package api_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/muster/muster/api"
)

// This submits a job through the local agent, copies its output, and waits for its end.
func Example() {
	ctx := context.Background()
	client := api.NewClient("")
	defer client.Close()

	id, err := client.Submit(ctx, &api.Job{
		Command:   []string{"echo", "hello"},
		Resources: api.Resources{CPUs: api.CPU / 2, Mem: 64 * api.MiB},
	})
	if err != nil {
		log.Print(err)
		return
	}
	err = client.ReadOutput(ctx, api.Process{Job: id}, api.ReadFollow, func(out api.Output) error {
		_, err := os.Stdout.Write(out.Stdout)
		return err
	})
	if err != nil {
		log.Print(err)
		return
	}
	status, err := client.Wait(ctx, id, 0)
	if err != nil {
		log.Print(err)
		return
	}
	fmt.Println("job", id, status.State)
}
