/* Checks monitor/verify/image.c. */
#include <assert.h>

#include "verify/image.h"

static struct image *image_sealed_with(const struct asc_seal *seal) {
    struct image *image = image_new();
    image->admitted = true;
    image->sealed.table.seal = seal;
    return image;
}

static void test_the_signature_alone_identifies_an_install(void) {
    const struct asc_seal seal = {.signature = {1}, .tag = {1}};
    struct image *image = image_sealed_with(&seal), *plain = image_new();
    struct image *other_tag = image_sealed_with(&(struct asc_seal){.signature = {1}, .tag = {2}});
    struct image *other = image_sealed_with(&(struct asc_seal){.signature = {2}, .tag = {1}});
    assert(image_has_same_seal(image, other_tag));
    assert(!image_has_same_seal(image, other) && !image_has_same_seal(image, plain));
    image_release(image);
    image_release(plain);
    image_release(other_tag);
    image_release(other);
}

static void test_adoption_keeps_the_references_and_both_attachments(void) {
    static struct attachment_key old_key = {.destroy = free}, new_key = {.destroy = free};
    const struct asc_seal seal = {.signature = {1}};
    struct image *plain = image_share(image_new()), *admitted = image_sealed_with(&seal);
    void *old_data = attachment_ensure(&plain->attachments, &old_key, 1);
    void *new_data = attachment_ensure(&admitted->attachments, &new_key, 1);

    image_adopt(plain, admitted);
    image_release(admitted);
    assert(plain->admitted && plain->references == 2 && plain->sealed.table.seal == &seal);
    assert(attachment_get(&plain->attachments, &old_key) == old_data);
    assert(attachment_get(&plain->attachments, &new_key) == new_data);
    image_release(plain);
    image_release(plain);
}

int main(void) {
    test_the_signature_alone_identifies_an_install();
    test_adoption_keeps_the_references_and_both_attachments();
}
