/* child.c: runs part of a test in a forked process, and collects what it prints. */
#include "child.h"

#include "harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SECONDS_UNTIL_HUNG = 120 };

static void read_and_close(FILE *file, char *text, size_t size)
{
    rewind(file);
    text[fread(text, 1, size - 1, file)] = '\0';
    fclose(file);
}

child_output run_in_child(void (*body)(void *context), void *context)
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
    int status = 0;
    assert_int_equal(waitpid(child, &status, 0), child);
    child_output output;
    read_and_close(out, output.out, sizeof output.out);
    read_and_close(err, output.err, sizeof output.err);
    if (!WIFEXITED(status) || WEXITSTATUS(status) != EXIT_SUCCESS)
        fail_test("the child ended with wait status %#x: %s%s", status, output.out, output.err);
    return output;
}
