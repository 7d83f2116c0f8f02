#include "tui/requests/passphrase_prompt.h"

#include <string.h>

#include "base/fd.h"
#include "base/text.h"
#include "secrets/passphrase.h"
#include "secrets/secret_job.h"
#include "secrets/unlock.h"
#include "session/config/schema.h"
#include "tui/core/draw.h"
#include "tui/core/feedback.h"
#include "tui/core/prompt.h"
#include "tui/remote/lending.h"
#include "tui/remote/remote_client.h"
#include "tui/term/term.h"
#include "tui/widgets/field.h"
#include "tui/widgets/page.h"

enum { DIALOG_COLS = 60, RELEASE_MS = 120000 };

struct passphrase_prompt {
	struct rpc call; /* To repeat. */
	struct secret *typed;
	char *complaint;
	bool checking;
	/* For a session on another machine, the vault is opened here. */
	json_t *refusal;
	struct secret_job *job;
};

void passphrase_prompt_close(struct app *app)
{
	AUTO_FREE struct passphrase_prompt *u = mem_take(&app->passphrase_prompt);

	if (!u)
		return;
	secret_job_cancel(u->job);
	json_decref(u->refusal);
	rpc_free(&u->call);
	secret_free(u->typed);
	free(u->complaint);
	term_private(app->paint.term, false);
	draw_soon(app);
}

static void submit(struct app *app, struct passphrase_prompt *u);

static void complain(struct passphrase_prompt *u, const char *text)
{
	free(u->complaint);
	u->complaint = xstrdup(text);
}

static void begin(struct app *app, const struct rpc *call, json_t *refusal)
{
	struct passphrase_prompt *u = app->passphrase_prompt = xcalloc(1, sizeof *u);
	struct err e;

	prompt_cancel(app);
	term_private(app->paint.term, true);
	u->call = rpc_copy(call);
	u->call.holds_keys = false;
	if ((u->refusal = json_incref(refusal))) {
		u->typed = passphrase_new();
		submit(app, u);
		return;
	}
	if (passphrase_file() && (u->typed = passphrase_load(passphrase_file(), &e))) {
		submit(app, u);
		return;
	}
	if (passphrase_file())
		complain(u, e.text);
	u->typed = passphrase_new();
}

static void on_answer(struct app *app, const struct rpc *call, json_t *reply)
{
	const struct remote *remote = remote_client_host(call->client ? call->client : app->client);
	bool releases =
		remote && js_is(reply, "need", "release") && strcmp(call->op, "approve") == 0;
	struct err e;

	if (releases && lending_check(remote_host(remote), call->about, reply, &e) < 0)
		feedback_fail(app, "%s", e.text);
	else if ((releases || js_is(reply, "need", "passphrase")) && !app->passphrase_prompt)
		begin(app, call, releases ? reply : NULL);
	else if (!js_is(reply, "need", "passphrase") && js_str(reply, "error", NULL))
		feedback_fail(app, "%s", js_str(reply, "error", ""));
}

void passphrase_prompt_call(struct app *app, struct rpc call)
{
	call.done = on_answer;
	call.sees_failure = call.holds_keys = true;
	rpc_send(app, call);
}

static void on_checked(struct app *app, const struct rpc *call, json_t *reply)
{
	struct passphrase_prompt *u = app->passphrase_prompt;
	bool ours = u && u->call.args == call->args;

	if (ours && js_is(reply, "need", "passphrase")) {
		u->checking = false;
		complain(u, js_str(reply, "error", "wrong passphrase"));
		return;
	}
	if (ours)
		passphrase_prompt_close(app);
	if (js_str(reply, "error", NULL))
		feedback_fail(app, "%s", js_str(reply, "error", ""));
}

/* With no passphrase, it tries for a key that needs none. */
static int release_in_child(void *input, int out, struct err *e)
{
	const struct app *app = input;
	AUTO_SECRET struct secret *typed =
		secret_read(STDIN_FILENO, "the passphrase", PASSPHRASE_MAX, e);
	AUTO_SECRET struct secret *key =
		!typed        ? NULL
		: typed->size ? unlock_with(typed, schema_vault_keep(app->settings), e)
			      : lending_key_at_hand(app->settings, e);
	AUTO_FREE char *box = key ? lending_release(app->passphrase_prompt->refusal, key, e) : NULL;

	return box ? fd_write_all(out, box, strlen(box)) : -1;
}

static void on_released(void *arg, struct secret *result, const struct err *e)
{
	AUTO_SECRET struct secret *box = result;
	struct app *app = arg;
	struct passphrase_prompt *u = app->passphrase_prompt;

	u->job = NULL;
	u->checking = false;
	draw_soon(app);
	if (!box && e->code == EKEYREJECTED) {
		if (*e->text)
			complain(u, e->text);
		return;
	}
	if (box) {
		js_set_text(u->call.args, "box", secret_text(box));
		u->call.done = NULL;
		u->call.sees_failure = false;
		rpc_send(app, rpc_copy(&u->call));
	} else {
		feedback_fail(app, "%s", e->text);
	}
	passphrase_prompt_close(app);
}

static void release(struct app *app, struct passphrase_prompt *u, int typed)
{
	struct secret_job_spec spec = { "bellglass-vault", typed, RELEASE_MS, release_in_child, app,
					on_released,       app };
	struct err e;

	u->job = secret_job_start(app->loop, &spec, &e);
	u->checking = u->job != NULL;
	if (!u->job)
		complain(u, e.text);
}

static void submit(struct app *app, struct passphrase_prompt *u)
{
	struct err e;
	AUTO_FD int fd = secret_pipe(u->typed, &e);

	secret_cut(u->typed, 0, 0);
	if (fd < 0) {
		complain(u, e.text);
		return;
	}
	if (u->refusal) {
		release(app, u, fd);
		return;
	}
	u->checking = true;
	u->call.fd = fd;
	u->call.done = on_checked;
	rpc_send(app, rpc_copy(&u->call));
}

static void add(struct passphrase_prompt *u, const char *bytes, size_t size)
{
	while (size && (bytes[size - 1] == '\n' || bytes[size - 1] == '\r'))
		size--;
	if (size && !passphrase_add(u->typed, bytes, size))
		complain(u, "that is too long for a passphrase");
}

static void edit(struct passphrase_prompt *u, struct key key)
{
	AUTO_BUF struct buf bytes = { 0 };

	if (key.code == KEYCODE_BACKSPACE || key_equal(key, (struct key){ 'h', KEYMOD_CTRL })) {
		passphrase_erase(u->typed);
	} else if (key_equal(key, (struct key){ 'u', KEYMOD_CTRL })) {
		secret_cut(u->typed, 0, 0);
	} else if (key_character(key)) {
		text_encode(&bytes, key_character(key));
		add(u, bytes.data, bytes.len);
		explicit_bzero(bytes.data, bytes.len);
	}
}

void passphrase_prompt_input(struct app *app, const struct input *in)
{
	struct passphrase_prompt *u = app->passphrase_prompt;

	draw_soon(app);
	if (in->kind == INPUT_PASTE) {
		add(u, in->text, in->size);
	} else if (field_cancels(in->key)) {
		passphrase_prompt_close(app);
		feedback_say(app, "Not unlocked; the request still waits");
	} else if (in->key.code != KEYCODE_ENTER) {
		edit(u, in->key);
	} else if (!u->checking && u->typed->size) {
		submit(app, u);
	}
}

/* Shows nothing that the agent chose but the host, which the user has just approved. */
static int write_dialog(const struct passphrase_prompt *u, struct page *page)
{
	const json_t *row = u->call.about;
	struct line l = { 0 };

	line_add(&l, TONE_PLAIN, u->refusal ? "Unlock the vault to " : "Unlock the vault to use ");
	line_add(&l, TONE_BOLD, js_str(row, u->refusal ? "here" : "secret", "a secret"));
	if (js_str(row, "host", NULL) && !u->refusal) {
		line_add(&l, TONE_PLAIN, " on ");
		line_add_member(&l, TONE_BOLD, row, "host");
	}
	page_wrap(page, &l, 0);
	page_gap(page);

	int field = (int)page->count;

	page_say(page, TONE_BOLD, "Passphrase: ");
	page_gap(page);
	if (u->checking)
		page_say(page, TONE_DIM, "Unlocking…");
	else if (u->complaint)
		page_say(page, TONE_BAD, "✗ %s", u->complaint);
	else
		page_say(page, TONE_DIM, "The agent is hidden, and gets none of these keys.");
	return field;
}

void passphrase_prompt_draw(struct app *app, struct rect frame)
{
	struct rect in = rect_inside(frame);
	struct page page = { .width = clamp(in.cols - 2, 1, DIALOG_COLS) };
	int field = write_dialog(app->passphrase_prompt, &page);
	int top = in.top + MAX((in.rows - 5) / 2, 0), left = in.left + (in.cols - page.width) / 2;
	struct line keys = { 0 };

	paint_title(&app->paint, frame, "vault", NULL, true);
	if (top + field < in.top + in.rows)
		term_cursor(app->paint.term, top + field, left + page.rows[field].line.width, 0);
	for (int i = 0; i < (int)page.count && top + i < in.top + in.rows; i++)
		paint_line(&app->paint, top + i, left, page.width, &page.rows[i].line);
	page_clear(&page);
	line_add(&keys, TONE_KEY, "Enter");
	line_add(&keys, TONE_PLAIN, " unlock  ");
	line_add(&keys, TONE_KEY, "Esc");
	line_add(&keys, TONE_PLAIN, " cancel");
	paint_row(&app->paint, rect_inside(app->layout.bar), 0, &keys, false);
}
