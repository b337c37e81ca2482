// The init of an isolated task's process namespace, and how the task's processes enter the other namespaces.

#include "stage.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <sys/wait.h>
#include <unistd.h>

// These are in sys/mount.h only from glibc 2.36 on.
#ifndef MOVE_MOUNT_F_EMPTY_PATH
#define MOVE_MOUNT_F_EMPTY_PATH 4
#define OPEN_TREE_CLONE 1
#define OPEN_TREE_CLOEXEC O_CLOEXEC
#endif

#define BIT(capability) (1U << (capability))

// What root keeps: enough to install packages and to change user. The network is the host's, so raw sockets are not among it.
#define ROOT_KEEPS                                                                                                    \
	(BIT(CAP_CHOWN) | BIT(CAP_DAC_OVERRIDE) | BIT(CAP_FOWNER) | BIT(CAP_FSETID) | BIT(CAP_KILL) | BIT(CAP_SETGID) | \
	 BIT(CAP_SETUID) | BIT(CAP_NET_BIND_SERVICE) | BIT(CAP_SYS_CHROOT) | BIT(CAP_AUDIT_WRITE))
#define TO_ENTER (BIT(CAP_SYS_ADMIN) | BIT(CAP_SYS_CHROOT))

__attribute__((noreturn)) static void become_helper(const char *name, int answer)
{
	stage_write_file("/proc/self/oom_score_adj", "0");
	// The host's mounts spread to a slave, but not the other way.
	if (unshare(CLONE_NEWNS) || mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL))
		stage_fail(EXIT_OTHER, "cannot isolate the task: make a mount namespace: %m");
	if (dup2(answer, STDOUT_FILENO) >= 0 && dup2(STATUS_FD, STDERR_FILENO) >= 0)
		execle("/proc/self/exe", name, NULL, (char *[]){"GOMAXPROCS=1", "GOGC=off", NULL});
	stage_fail(EXIT_OTHER, "cannot isolate the task: run the helper: %m");
}

// build has the helper make the namespaces, and joins them. What goes wrong is said on STATUS_FD.
static void build(const char *helper_name)
{
	int answer[2], status;
	pid_t helper = pipe2(answer, O_CLOEXEC) ? -1 : fork();
	if (helper == 0)
		become_helper(helper_name, answer[1]);
	if (helper < 0 || close(answer[1]) || waitpid(helper, &status, 0) < 0) {
		dprintf(STATUS_FD, "cannot isolate the task: make a process: %m");
		return;
	}
	char text[16] = "";
	if (WIFSIGNALED(status))
		dprintf(STATUS_FD, "cannot isolate the task: the helper died of signal %d", WTERMSIG(status));
	if (status || read(answer[0], text, sizeof text - 1) <= 0)
		return;
	int waiter = syscall(SYS_pidfd_open, atoi(text), 0);
	if (waiter < 0 || setns(waiter, CLONE_NEWNS | CLONE_NEWIPC) || syscall(SYS_pidfd_send_signal, waiter, SIGKILL, NULL, 0))
		dprintf(STATUS_FD, "cannot isolate the task: join its namespaces: %m");
	else
		waitpid(atoi(text), NULL, 0);
	close(waiter);
	close(answer[0]);
}

// It has no handler, so the kernel gives it no signal from inside. It keeps root's capabilities, so the task cannot trace it.
void stage_be_init(const char *helper_name)
{
	stage_be_called("muster-init");
	fcntl(PEER_FD, F_SETFD, FD_CLOEXEC);
	build(helper_name);
	signal(SIGCHLD, SIG_IGN); // The kernel then reaps the orphans.
	// After a failure too it stays, or the first process would be killed before it has passed the reason on.
	for (int fd = 0; fd < PEER_FD; fd++)
		close(fd);
	while (poll(&(struct pollfd){PEER_FD, POLLIN, 0}, 1, -1) < 0)
		;
	_exit(0);
}

static int mount_namespace, ipc_namespace;

static int open_namespace(const char *pid, const char *kind)
{
	char path[64];
	snprintf(path, sizeof path, "/proc/%s/ns/%s", pid, kind);
	int fd = open(path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		stage_fail(EXIT_OTHER, "cannot isolate the task: open %s: %m", path);
	return fd;
}

void stage_await_namespaces(const char *init)
{
	// Only the first process has the descriptor.
	char failure[2000];
	size_t size = 0;
	for (ssize_t n; (n = read(PEER_FD, failure + size, sizeof failure - size)) > 0;)
		size += n;
	if (size)
		stage_fail(EXIT_OTHER, "%.*s", (int)size, failure);
	close(PEER_FD);

	// The init is this process's own, so its pid cannot have become another's.
	mount_namespace = open_namespace(init, "mnt");
	ipc_namespace = open_namespace(init, "ipc");
	struct stat theirs, ours;
	if (fstat(mount_namespace, &theirs) || stat("/proc/self/ns/mnt", &ours) || theirs.st_ino == ours.st_ino)
		stage_fail(EXIT_OTHER, "cannot isolate the task: its namespaces were not made");

	for (int capability = 0; prctl(PR_CAPBSET_READ, capability) >= 0; capability++)
		if ((capability > 31 || !(ROOT_KEEPS & BIT(capability))) && prctl(PR_CAPBSET_DROP, capability))
			stage_fail(EXIT_OTHER, "cannot isolate the task: drop capabilities: %m");
	// While it is not dumpable, root inside cannot trace it to what it has open of the host.
	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_KEEPCAPS, 1) || prctl(PR_SET_DUMPABLE, 0))
		stage_fail(EXIT_OTHER, "cannot isolate the task: forbid new privileges: %m");
}

// limit_to keeps the wanted capabilities that the process has, and puts them in force.
static int limit_to(unsigned wanted)
{
	struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
	struct __user_cap_data_struct had[2];
	if (syscall(SYS_capget, &header, had))
		return -1;
	wanted &= had[0].permitted;
	return syscall(SYS_capset, &header, (struct __user_cap_data_struct[2]){{.effective = wanted, .permitted = wanted}});
}

// replace_null keeps an image's chown of /dev/stdin from the host's /dev/null.
static void replace_null(void)
{
	for (int fd = STDIN_FILENO, own; fd <= STDERR_FILENO; fd++) {
		struct stat st;
		if (fstat(fd, &st) == 0 && S_ISCHR(st.st_mode) && st.st_rdev == makedev(1, 3) && (own = open("/dev/null", O_RDWR | O_NOCTTY)) >= 0) {
			dup2(own, fd);
			close(own);
		}
	}
}

void stage_enter_namespaces(void)
{
	unsigned kept = getuid() == 0 ? ROOT_KEEPS : 0;
	if (limit_to(kept | TO_ENTER))
		stage_fail(EXIT_OTHER, "cannot isolate the task: take up capabilities: %m");
	int terminal = isatty(STDIN_FILENO) ? syscall(SYS_open_tree, STDIN_FILENO, "", OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_EMPTY_PATH) : -1;
	if (setns(ipc_namespace, CLONE_NEWIPC) || setns(mount_namespace, CLONE_NEWNS))
		stage_fail(EXIT_OTHER, "cannot isolate the task: enter its namespaces: %m");
	// An image has none of the host's terminals. Most programs do without the name that this gives theirs.
	if (terminal >= 0 && !ttyname(STDIN_FILENO))
		syscall(SYS_move_mount, terminal, "", AT_FDCWD, "/dev/console", MOVE_MOUNT_F_EMPTY_PATH);
	if (limit_to(kept))
		stage_fail(EXIT_OTHER, "cannot isolate the task: drop capabilities: %m");
	close(terminal);
	close(ipc_namespace);
	close(mount_namespace);
	replace_null();
}
