package volcano

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/taskname"
)

// plugin is one of a job's, with its options by name.
type plugin struct {
	at      field
	options map[string]string
}

type plugins map[string]*plugin

// pluginOptions has the options that each plugin knows, with their defaults.
func pluginOptions(name string) map[string]string {
	switch name {
	case "env":
		return map[string]string{}
	case "svc":
		return map[string]string{"publish-not-ready-addresses": "", "disable-network-policy": "", "inject-hosts-env": "true"}
	case "ssh":
		return map[string]string{"ssh-key-file-path": "", "ssh-private-key": "", "ssh-public-key": "", "ssh-port": ""}
	case "mpi", "pytorch":
		return map[string]string{"master": "master", "worker": "worker", "port": ""}
	case "tensorflow":
		return map[string]string{"ps": "ps", "worker": "worker", "chief": "chief", "evaluator": "evaluator", "port": "2222"}
	}
	return nil
}

func readPlugins(f field, tasks []*task) plugins {
	all := plugins{}
	for _, e := range f.entries() {
		p := &plugin{e, pluginOptions(e.key())}
		if p.options == nil {
			e.refuse("cannot be carried over: muster knows the plugins env, svc, ssh, mpi, pytorch and tensorflow")
			continue
		}
		for items := e.items(); len(items) > 0; items = items[1:] {
			item := items[0]
			name, value, valued := strings.Cut(strings.TrimLeft(item.word(), "-"), "=")
			if !valued && e.key() == "svc" { // all of its options are switches
				value = "true"
			} else if !valued && len(items) > 1 {
				items = items[1:]
				value = items[0].word()
			}
			if _, known := p.options[name]; !known {
				item.drop("muster has nothing like it")
			}
			p.options[name] = value
		}
		all[e.key()] = p
	}
	all.check(tasks)
	return all
}

func (all plugins) check(tasks []*task) {
	const noSSH = "no keys are made, and port 22 is the host's own, so tasks cannot reach each other by ssh"
	lacks := func(p *plugin, role string) bool {
		return !slices.ContainsFunc(tasks, func(k *task) bool { return k.name == p.options[role] })
	}
	if p := all["ssh"]; p != nil {
		p.at.warn("not carried over: %s", noSSH)
	}
	if p := all["mpi"]; p != nil {
		if lacks(p, "master") || lacks(p, "worker") {
			p.at.refuse("needs the tasks %s and %s", quote(p.options["master"]), quote(p.options["worker"]))
		}
		p.at.warn("sets MPI_HOST, but %s", noSSH)
	}
	if p := all["pytorch"]; p != nil && lacks(p, "master") {
		p.at.warn("the job has no task %s, so its first member is the master", quote(p.options["master"]))
	} else if p != nil && p.options["port"] != "" {
		p.at.warn("--port is not carried over: the pool chooses MASTER_PORT, since containers share their host's network")
	}
	if p := all["tensorflow"]; p != nil {
		if _, err := strconv.ParseUint(p.options["port"], 10, 16); err != nil {
			p.at.refuse("--port is %s, which is no port", quote(p.options["port"]))
		}
		p.at.warn("keeps the job to one task on each node, since all listen on the host's port %s", p.options["port"])
	}
}

// tie reports whether the tasks are told of each other's hosts, which only a gang's members can be.
func (all plugins) tie() bool { return all["svc"] != nil || all["mpi"] != nil || all.ranks() }

// ranks reports whether each member counts on all the others.
func (all plugins) ranks() bool { return all["pytorch"] != nil || all["tensorflow"] != nil }

// order ranks a task among the roles, so that a gang's own RANK and MASTER_ADDR are those of the pytorch plugin.
func (all plugins) order(task string) int {
	if p := all["pytorch"]; p != nil {
		return -slices.Index([]string{"", p.options["worker"], p.options["master"]}, task)
	}
	return 0
}

// variables is what the plugins add to the containers of one task.
func (all plugins) variables(tasks []*task, k *task, index phrase) (given []variable) {
	if p := all["env"]; p != nil {
		given = append(given, variable{p.at, "VC_TASK_INDEX", index}, variable{p.at, "VK_TASK_INDEX", index})
	}
	if svc := all["svc"]; all.tie() && (svc == nil || !strings.EqualFold(svc.options["inject-hosts-env"], "false")) {
		for _, o := range tasks {
			name := "VC_" + strings.ToUpper(strings.ReplaceAll(o.name, "-", "_"))
			given = append(given, variable{k.at, name + "_HOSTS", valueOf(taskname.HostsVariable(o.name))}, variable{k.at, name + "_NUM", literal(strconv.Itoa(o.replicas))})
		}
	}
	if p := all["mpi"]; p != nil && k.name == p.options["master"] {
		given = append(given, variable{p.at, "MPI_HOST", valueOf(taskname.HostsVariable(p.options["worker"]))})
	}
	if p := all["pytorch"]; p != nil {
		for _, name := range []string{"MASTER_ADDR", "MASTER_PORT", "RANK", "WORLD_SIZE"} {
			given = append(given, variable{p.at, name, valueOf(name)})
		}
	}
	if p := all["tensorflow"]; p != nil && (len(tasks) > 1 || k.replicas > 1) {
		given = append(given, variable{p.at, "TF_CONFIG", p.tensorflowConfig(tasks, k, index)})
	}
	return given
}

func (p *plugin) tensorflowConfig(tasks []*task, k *task, index phrase) phrase {
	config, kind, comma := literal(`{"cluster":{`), k.name, ""
	port, _ := strconv.Atoi(p.options["port"])
	for _, role := range []string{"ps", "worker", "chief", "evaluator"} {
		i := slices.IndexFunc(tasks, func(o *task) bool { return o.name == p.options[role] })
		if i < 0 {
			continue
		} else if tasks[i] == k {
			kind = role
		}
		hosts := fmt.Sprintf(`IFS=, c=; for h in $%s; do printf '%%s"%%s:%d"' "$c" "$h"; c=,; done`, taskname.HostsVariable(tasks[i].name), port)
		config, comma = append(config, part{text: comma + `"` + role + `":[`}, part{shell: hosts}, part{text: "]"}), ","
	}
	return slices.Concat(config, literal(`},"task":{"type":"`+kind+`","index":`), index, literal("}}"))
}

// equip gives a pod what the plugins add beside variables.
func (all plugins) equip(p *pod) {
	if all.tie() {
		p.role.Mounts = append(p.role.Mounts, api.Mount{Source: api.HostsDir, Target: "/etc/volcano", ReadOnly: true})
	}
	p.alone = p.alone || all["tensorflow"] != nil
}
