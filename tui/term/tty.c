#include "tui/term/tty.h"

#include <signal.h>
#include <string.h>
#include <termios.h>

#include "base/fd.h"
#include "base/mem.h"
#include "base/text.h"

/* The event loop takes the others that would end the process. */
static const int fatal[] = { SIGABRT, SIGALRM, SIGBUS,  SIGFPE,  SIGILL,   SIGIO,
			     SIGPIPE, SIGPWR,  SIGQUIT, SIGSEGV, SIGSYS,   SIGTRAP,
			     SIGUSR1, SIGUSR2, SIGXCPU, SIGXFSZ, SIGVTALRM };

/* Global, because a signal handler can reach nothing else. */
static struct {
	volatile sig_atomic_t owner; /* The process that entered, or 0. */
	bool guarded;
	struct termios modes;
	char leave[512];
	struct sigaction before[COUNT(fatal)];
	char stack[64 << 10];
} way_back;

void tty_leave(void)
{
	if (way_back.owner != getpid())
		return;
	way_back.owner = 0;
	fd_write_all(STDOUT_FILENO, way_back.leave, strlen(way_back.leave));
	tcsetattr(STDIN_FILENO, TCSAFLUSH, &way_back.modes);
}

static void on_fatal(int signo, siginfo_t *info, UNUSED void *context)
{
	tty_leave();
	for (size_t i = 0; i < COUNT(fatal); i++)
		if (fatal[i] == signo)
			sigaction(signo, &way_back.before[i], NULL);
	/* A fault comes again by itself, with its address, once this returns. */
	if (info->si_code <= 0 || (signo != SIGSEGV && signo != SIGBUS))
		(void)raise(signo);
}

static void guard(void)
{
	struct sigaction action = { .sa_sigaction = on_fatal, .sa_flags = SA_SIGINFO | SA_ONSTACK };
	stack_t stack;

	way_back.guarded = true;
	if (sigaltstack(NULL, &stack) == 0 && stack.ss_flags & SS_DISABLE)
		sigaltstack(&(stack_t){ .ss_sp = way_back.stack, .ss_size = sizeof way_back.stack },
			    NULL);
	for (size_t i = 0; i < COUNT(fatal); i++)
		if (sigaction(fatal[i], NULL, &way_back.before[i]) == 0 &&
		    way_back.before[i].sa_handler != SIG_IGN)
			sigaction(fatal[i], &action, NULL);
	(void)atexit(tty_leave);
}

int tty_enter(const char *enter, const char *leave, struct err *e)
{
	/* In the background the drain stops this process, so the modes are not the shell's own. */
	if (TEMP_FAILURE_RETRY(tcdrain(STDIN_FILENO)) < 0 ||
	    tcgetattr(STDIN_FILENO, &way_back.modes) < 0)
		return err_set(e, errno, "read the terminal's modes");

	struct termios raw = way_back.modes;

	if (!way_back.guarded)
		guard();
	text_copy(way_back.leave, sizeof way_back.leave, leave);
	cfmakeraw(&raw);
	if (TEMP_FAILURE_RETRY(tcsetattr(STDIN_FILENO, TCSADRAIN, &raw)) < 0)
		return err_set(e, errno, "set the terminal's modes");
	way_back.owner = getpid();
	fd_write_all(STDOUT_FILENO, enter, strlen(enter));
	return 0;
}
