/* Prints the outcome of each case, and nothing more. */

#include "harness.h"

int main(void) {
    open_queue();
    if (quern_open(&host, context, queue) != QUERN_OK) return EXIT_FAILURE;
    run_shared_cases();
    quern_close(host);
    return EXIT_SUCCESS;
}
