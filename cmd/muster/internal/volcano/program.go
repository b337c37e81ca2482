package volcano

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/muster/muster/api"
	"github.com/muster/muster/internal/limit"
	"github.com/muster/muster/internal/taskname"
)

// variable is one of a container's, and the place that sets it.
type variable struct {
	at    field
	name  string
	value phrase
}

var shellName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`) })

// program reads a container's variables and command. Text that only a running task knows is filled in by the image's shell.
func (t *translator) program(f field, p *pod, c podContext) {
	command, args := f.get("command"), f.get("args")
	env, places := environment{values: map[string]phrase{}}, map[string]field{}
	set := func(v variable) { env.values[v.name], places[v.name] = v.value, v.at }
	for _, e := range f.get("envFrom").few(limit.Rules) {
		e.get("secretRef").forbid(noSecrets)
		prefix := e.get("prefix").word()
		for name, value := range t.configMap(e.get("configMapRef"), c) {
			set(variable{e, prefix + name, literal(value)})
		}
	}
	for _, e := range f.get("env").items() {
		v, from := variable{at: e, name: e.need("name").word(), value: env.expand(e.get("value"))}, e.get("valueFrom")
		if !from.empty() && !e.get("value").empty() {
			e.refuse("has both value and valueFrom")
		} else if !from.empty() {
			if v.value = t.valueFrom(from, p, c, !command.empty()); v.value == nil {
				continue
			}
		}
		set(v)
	}
	for _, v := range c.given {
		set(v)
	}
	script := p.setVariables(env.values, places, c.gang)
	var words, quoted []string
	late := len(script) > 0
	for _, e := range slices.Concat(command.items(), args.items()) {
		word := env.expand(e)
		text, known := word.static()
		words, quoted, late = append(words, text), append(quoted, word.quoted()), late || !known
		c.checkHostNames(e, e.text())
	}
	for _, name := range sortedKeys(p.role.Env) {
		c.checkHostNames(places[name], p.role.Env[name])
	}
	switch {
	case late && command.empty():
		command.refuse("is needed, since the container's variables or args hold text that only a running task knows: copy the image's entry point here")
	case late:
		command.warn("is started through the image's /bin/sh, which fills in what only a running task knows")
		p.role.Command = []string{"/bin/sh", "-c", strings.Join(append(script, "exec "+strings.Join(quoted, " ")), "\n")}
	case command.empty():
		p.role.Args = words
	default:
		p.role.Command = words
	}
}

// setVariables returns lines of shell for those that neither a value nor a copy can give.
func (p *pod) setVariables(values map[string]phrase, places map[string]field, gang bool) (script []string) {
	p.copies = map[string]string{}
	for _, name := range sortedKeys(values) {
		value := values[name]
		switch text, known := value.static(); {
		case known && gang && slices.Contains(taskname.RendezvousVariables(), name):
			places[name].warn("not carried over: the pool sets %s for the members of a gang", name)
		case known && p.role.Env == nil:
			p.role.Env = map[string]string{name: text}
		case known:
			p.role.Env[name] = text
		case len(value) == 1 && value[0].variable == name:
		case len(value) == 1 && value[0].variable != "":
			p.copies[name] = value[0].variable
		case !shellName().MatchString(name):
			places[name].refuse("cannot be carried over: only a running task knows its value, and a shell cannot set %s", quote(name))
		default:
			script = append(script, "export "+name+"="+value.quoted())
		}
	}
	return script
}

// checkHostNames warns of a pod that is named as Kubernetes' DNS would.
func (c podContext) checkHostNames(at field, text string) {
	if c.hostNames != nil {
		if name := c.hostNames.FindString(text); name != "" {
			at.note("names the host %s, which no DNS knows here: use the svc plugin's variables or files", name)
		}
	}
}

// configMap is the data of the one that a reference names. It is nil if there is none.
func (t *translator) configMap(ref field, c podContext) map[string]string {
	if !ref.given() {
		return nil
	}
	name, optional := ref.need("name"), ref.get("optional").on()
	stored := configMaps.name(c.namespace(), name.word())
	if t.configs[stored] != nil {
		return t.configs[stored]
	}
	if o := t.find(configMaps, c.namespace(), name.word(), name); o != nil {
		t.configs[stored] = configData(o.field)
		return t.configs[stored]
	} else if optional || t.storing {
		ref.warn("not carried over: %s", t.missing("ConfigMap", name.word()))
	} else {
		ref.refuse("%s", t.missing("ConfigMap", name.word()))
	}
	return nil
}

// valueFrom is nil for a variable that stays unset.
func (t *translator) valueFrom(from field, p *pod, c podContext, hasCommand bool) phrase {
	switch secret, config, own, amount := from.get("secretKeyRef"), from.get("configMapKeyRef"), from.get("fieldRef"), from.get("resourceFieldRef"); {
	case secret.given() && secret.get("optional").on():
		secret.drop(noSecrets)
	case secret.given():
		secret.forbid(noSecrets)
	case config.given():
		key, data := config.need("key"), t.configMap(config, c)
		if value, has := data[key.word()]; has {
			return literal(value)
		} else if data != nil && !config.get("optional").on() {
			key.refuse("the ConfigMap has no key %s", quote(key.word()))
		}
	case own.given():
		own.ignoreKeys("apiVersion")
		return podField(own.need("fieldPath"), p, c, hasCommand)
	case amount.given():
		return resourceField(amount, p.role.Resources)
	default:
		from.forbid("muster has no such source")
	}
	return nil
}

func podField(f field, p *pod, c podContext, hasCommand bool) phrase {
	path, key, _ := strings.Cut(strings.TrimSuffix(f.word(), "']"), "['")
	switch path {
	case "metadata.name":
		if _, known := c.name.static(); !known && (!hasCommand || c.index == nil) {
			name := strings.TrimSuffix(c.name[0].text, "-")
			f.warn("is %s in every task; MUSTER_TASK_INDEX tells them apart", name)
			return literal(name)
		}
		return c.name
	case "metadata.namespace":
		return literal(c.namespace())
	case "spec.nodeName":
		return valueOf("MUSTER_NODE")
	case "status.podIP", "status.podIPs", "status.hostIP", "status.hostIPs":
		f.warn("is the name of the node, not its address")
		return valueOf("MUSTER_NODE")
	case "spec.serviceAccountName":
		return literal("default")
	case "metadata.labels", "metadata.annotations":
		if (key == "volcano.sh/task-index" || key == "batch.kubernetes.io/job-completion-index") && c.index != nil {
			return c.index
		} else if path == "metadata.labels" {
			return literal(p.labels[key])
		}
		return literal(cmp.Or(p.notes[key], c.labels[key]))
	}
	f.refuse("cannot be carried over: a task has nothing like %s", quote(f.word()))
	return nil
}

func resourceField(f field, r api.Resources) phrase {
	f.ignoreKeys("containerName")
	which, divisor := f.need("resource"), f.get("divisor")
	amount, unit := int64(0), int64(1)
	switch _, name, _ := strings.Cut(which.word(), "."); name {
	case "cpu":
		if amount, unit = int64(cmp.Or(r.CPUs, api.CPU)), int64(api.CPU); !divisor.empty() {
			unit = cmp.Or(int64(cpus(divisor)), unit)
		}
	case "memory", "ephemeral-storage":
		if amount = int64(r.Mem); name != "memory" {
			amount = int64(r.Scratch)
		}
		if !divisor.empty() {
			unit = max(quantity(divisor, 0), 1)
		}
	}
	if amount == 0 {
		which.refuse("cannot be carried over: the container names no amount for %s", quote(which.word()))
	}
	return literal(strconv.FormatInt((amount+unit-1)/unit, 10))
}
