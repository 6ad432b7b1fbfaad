/* child.c: runs part of a test in a forked process, and collects what it prints. */
#include "child.h"

#include "harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#ifdef _WIN32
child_output run_in_child(__attribute__((unused)) void (*body)(void *context),
                          __attribute__((unused)) void *context)
{
    print_message("Not on Windows: it has no fork\n");
    skip();
    abort();
}
#else
#include <sys/wait.h>

enum { SECONDS_UNTIL_HUNG = 120 };

static void read_and_close(FILE *file, char *text, size_t size)
{
    rewind(file);
    text[fread(text, 1, size - 1, file)] = '\0';
    fclose(file);
}

static child_output fork_and_wait(void (*body)(void *context), void *context, int *status)
{
    FILE *out = tmpfile();
    FILE *err = tmpfile();
    if (!out || !err)
        fail_test("can't create a temporary file");
    fflush(NULL);
    pid_t child = fork();
    assert_true(child >= 0);
    if (child == 0) {
        dup2(fileno(out), STDOUT_FILENO);
        dup2(fileno(err), STDERR_FILENO);
        /* Otherwise a failed assertion would go on to the parent's next test. */
        setenv("CMOCKA_TEST_ABORT", "1", 1);
        alarm(SECONDS_UNTIL_HUNG);
        body(context);
        fflush(NULL);
        _exit(EXIT_SUCCESS);
    }
    assert_int_equal(waitpid(child, status, 0), child);
    child_output output;
    read_and_close(out, output.out, sizeof output.out);
    read_and_close(err, output.err, sizeof output.err);
    return output;
}

child_output run_in_child(void (*body)(void *context), void *context)
{
    int status = 0;
    child_output output = fork_and_wait(body, context, &status);
    if (!WIFEXITED(status) || WEXITSTATUS(status) != EXIT_SUCCESS)
        fail_test("the child ended with wait status %#x: %s%s", status, output.out, output.err);
    return output;
}

void assert_child_aborts(void (*body)(void *context), void *context, const char *words)
{
    int status = 0;
    child_output output = fork_and_wait(body, context, &status);
    if (!WIFSIGNALED(status) || WTERMSIG(status) != SIGABRT || !strstr(output.err, words))
        fail_test("wait status %#x and \"%s\", expected an abort and \"%s\"", status, output.err,
                  words);
}
#endif
