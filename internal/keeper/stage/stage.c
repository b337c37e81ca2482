// The start stage, from the starter's fork to the program's exec. Memory is never
// freed, since every path ends in exec or exit.

#include "stage.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/keyctl.h>
#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

// The most CPUs that Linux can be built for.
#define MAX_CPUS 8192

// These are in linux/ioprio.h only from Linux 5.15 on.
#define IOPRIO_OF_PROCESS 1
#define IOPRIO_IDLE (3 << 13)

static struct stage_list plan[TAG_COUNT];

void stage_fail(int code, const char *format, ...)
{
	// The message fits any socket's buffer, so writing it never waits.
	char message[2048];
	va_list args;
	va_start(args, format);
	vsnprintf(message, sizeof message, format, args);
	va_end(args);
	dprintf(STATUS_FD, "%s", message);
	_exit(code);
}

static void *allocated(void *memory)
{
	if (!memory)
		stage_fail(EXIT_OTHER, "out of memory before the program could start");
	return memory;
}

void stage_add(struct stage_list *list, char *item)
{
	if (list->count + 2 > list->room) {
		list->room = 2 * list->room + 16;
		list->items = allocated(reallocarray(list->items, list->room, sizeof *list->items));
	}
	list->items[list->count++] = item;
	list->items[list->count] = NULL;
}

static char *text(enum tag tag)
{
	return plan[tag].count ? plan[tag].items[0] : NULL;
}

static unsigned number(enum tag tag, size_t i)
{
	return strtoul(plan[tag].items[i], NULL, 10);
}

static void read_plan(char *data, size_t size)
{
	for (char *entry = data; entry < data + size; entry += strlen(entry) + 1)
		if (*entry && (unsigned char)*entry < TAG_COUNT)
			stage_add(&plan[(unsigned char)*entry], entry + 1);
	if (!text(TAG_HELPER) && (!text(TAG_DIR) || !text(TAG_UMASK) || !text(TAG_OOM_SCORE) || (text(TAG_UID) && !text(TAG_GID))))
		stage_fail(EXIT_OTHER, "the keeper's plan for the start is incomplete");
}

int stage_write_file(const char *path, const char *value)
{
	int fd = open(path, O_WRONLY | O_CLOEXEC);
	if (fd < 0 || write(fd, value, strlen(value)) < 0)
		return -1;
	return close(fd);
}

static void take_descriptors(const struct stage_request *request, const int *fds)
{
	dup3(fds[STATUS_FD], STATUS_FD, O_CLOEXEC);
	for (int fd = 0; fd < STATUS_FD; fd++)
		dup2(fds[fd], fd);
	if (request->peer)
		dup2(fds[request->peer], PEER_FD);
	else
		close(PEER_FD);
	if (setsid() < 0 || (request->has_terminal && ioctl(STDIN_FILENO, TIOCSCTTY, 0)))
		stage_fail(EXIT_OTHER, "cannot begin a session: %m");
}

static void close_the_rest(void)
{
#ifdef SYS_close_range
	if (syscall(SYS_close_range, PEER_FD + 1, ~0U, 0) == 0)
		return;
#endif
	DIR *open_now = opendir("/proc/self/fd");
	if (!open_now)
		stage_fail(EXIT_OTHER, "cannot list /proc/self/fd: %m");
	for (struct dirent *entry; (entry = readdir(open_now));)
		if (atoi(entry->d_name) > PEER_FD && atoi(entry->d_name) != dirfd(open_now))
			close(atoi(entry->d_name));
	closedir(open_now);
}

static void confine(const int *joins)
{
	// It may be refused without privilege, and the task runs well enough without it.
	stage_write_file("/proc/self/oom_score_adj", text(TAG_OOM_SCORE));

	for (size_t i = 0; i < plan[TAG_JOIN].count; i++)
		if (write(joins[i], "0", 1) < 0)
			stage_fail(EXIT_OTHER, "cannot join cgroup %s: %m", plan[TAG_JOIN].items[i]);

	// Where a sandbox refuses these, the cgroup's own priority remains.
	if (text(TAG_IDLE)) {
		syscall(SYS_ioprio_set, IOPRIO_OF_PROCESS, 0, IOPRIO_IDLE);
		sched_setscheduler(0, SCHED_IDLE, &(struct sched_param){0});
	}

	if (!plan[TAG_CPU].count)
		return;
	cpu_set_t *cpus = allocated(CPU_ALLOC(MAX_CPUS));
	size_t size = CPU_ALLOC_SIZE(MAX_CPUS);
	CPU_ZERO_S(size, cpus);
	for (size_t i = 0; i < plan[TAG_CPU].count; i++)
		CPU_SET_S(number(TAG_CPU, i), size, cpus);
	if (sched_setaffinity(0, size, cpus))
		stage_fail(EXIT_OTHER, "cannot run on CPU %s: %m", text(TAG_CPU));
}

static void become_user(void)
{
	if (!text(TAG_UID))
		return;
	size_t count = plan[TAG_GROUP].count;
	gid_t *groups = allocated(calloc(count + 1, sizeof *groups));
	for (size_t i = 0; i < count; i++)
		groups[i] = number(TAG_GROUP, i);
	if (setgroups(count, groups))
		stage_fail(EXIT_OTHER, "cannot take the %zu groups of uid %s: %m", count, text(TAG_UID));
	// A session keyring survives setuid, and opens the keys of whoever started the agent.
	// Any other error means that keyrings are missing or forbidden here, for the task too.
	if (syscall(SYS_keyctl, KEYCTL_JOIN_SESSION_KEYRING, NULL) < 0 && (errno == EDQUOT || errno == ENOMEM))
		stage_fail(EXIT_OTHER, "cannot make a session keyring: %m; raise the kernel.keys limits");
	// Unlike setresuid, these refuse an id of -1 instead of staying root.
	if (setgid(number(TAG_GID, 0)))
		stage_fail(EXIT_OTHER, "cannot take gid %s: %m", text(TAG_GID));
	if (setuid(number(TAG_UID, 0)))
		stage_fail(EXIT_OTHER, "cannot take uid %s: %m", text(TAG_UID));
	// As at a login, the user's own keys are within reach.
	syscall(SYS_keyctl, KEYCTL_LINK, KEY_SPEC_USER_KEYRING, KEY_SPEC_SESSION_KEYRING);
}

static void enter_folder(const char *path)
{
	if (chdir(path))
		stage_fail(EXIT_OTHER, "cannot enter folder %s: %m; set chdir to one that the user can enter %s", path,
			   text(TAG_INIT) ? "among what the task sees" : "on this node");
}

static void make_parents(char *path)
{
	for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
		*slash = 0;
		if (access(path, F_OK) && mkdir(path, 0777) && errno != EEXIST)
			stage_fail(EXIT_OTHER, "cannot make folder %s for the output: %m", path);
		*slash = '/';
	}
}

static void redirect_output(char *path)
{
	int flags = O_WRONLY | O_CREAT | O_APPEND | O_NOCTTY | O_CLOEXEC | (text(TAG_TRUNCATE) ? O_TRUNC : 0);
	int fd = open(path, flags, 0666);
	if (fd < 0 && errno == ENOENT) {
		make_parents(path);
		fd = open(path, flags, 0666);
	}
	if (fd < 0 || dup2(fd, STDOUT_FILENO) < 0 || dup2(fd, STDERR_FILENO) < 0)
		stage_fail(EXIT_OTHER, "cannot open output file %s: %m", path);
}

// find_program searches as a shell does. execvp would blame a folder that the
// user cannot enter for a program that is simply not there.
static char *find_program(char *name)
{
	if (strchr(name, '/'))
		return name;
	char *rest = allocated(strdup(getenv("PATH") ?: "")), *unusable = NULL;
	for (char *dir; (dir = strsep(&rest, ":"));) {
		char *file = allocated(malloc(strlen(dir) + strlen(name) + sizeof "./"));
		sprintf(file, "%s/%s", *dir ? dir : ".", name);
		struct stat st;
		if (stat(file, &st) || S_ISDIR(st.st_mode))
			continue;
		if (access(file, X_OK) == 0)
			return file;
		unusable = unusable ?: file;
	}
	// Everyone may see why a job failed, but not its environment.
	if (!unusable)
		stage_fail(EXIT_NOT_FOUND, "command \"%s\" not found in the task's PATH", name);
	return unusable;
}

__attribute__((noreturn)) static void run_program(char **args)
{
	char *file = find_program(args[0]);
	int is_muster = strcmp(file, "/proc/self/exe") == 0;
	if (is_muster) // It goes by the name under which it is run.
		args[0] = "muster";
	execvp(file, args); // Unlike execv, it gives a file without a #! line to /bin/sh.
	if (errno != ENOENT && errno != ENOTDIR)
		stage_fail(EXIT_CANNOT_RUN, "cannot run %s: %m", file);
	if (is_muster)
		stage_fail(EXIT_CANNOT_RUN, "cannot run muster itself, as @muster and #SBATCH lines do: the image has no glibc");
	if (access(file, F_OK) == 0)
		stage_fail(EXIT_CANNOT_RUN, "cannot run %s: its interpreter is missing; check its #! line", file);
	stage_fail(EXIT_NOT_FOUND, "command \"%s\" not found: %m", file);
}

// hold stands in for a program. A signal that is meant for the job's program must not end it.
__attribute__((noreturn)) static void hold(void)
{
	for (int sig = 1; sig < NSIG; sig++)
		if (sig != SIGTERM)
			signal(sig, SIG_IGN);
	stage_be_called("muster-holder");
	close(STATUS_FD);
	for (;;)
		pause();
}

void stage_run(const struct stage_request *request, const int *fds, char *data)
{
	take_descriptors(request, fds);
	read_plan(data, request->size);
	char *init = text(TAG_INIT), *helper = text(TAG_HELPER);
	if (!helper)
		confine(fds + request->joins);
	close_the_rest();
	if (helper)
		stage_be_init(helper);
	if (init)
		stage_await_namespaces(init);
	become_user();

	// Only from here on are the user's paths touched.
	umask(number(TAG_UMASK, 0));
	if (!init)
		enter_folder(text(TAG_DIR));
	if (text(TAG_ENV_FILE) && !text(TAG_HOLD))
		stage_read_env_file(text(TAG_ENV_FILE), &plan[TAG_ENV]);
	if (plan[TAG_ENV].count)
		environ = plan[TAG_ENV].items;
	if (text(TAG_OUTPUT))
		redirect_output(text(TAG_OUTPUT));
	if (init) {
		stage_enter_namespaces();
		enter_folder(text(TAG_DIR));
	}
	if (text(TAG_HOLD))
		hold();
	if (!plan[TAG_ARG].count)
		stage_fail(EXIT_OTHER, "there is no command to run");
	run_program(plan[TAG_ARG].items);
}
