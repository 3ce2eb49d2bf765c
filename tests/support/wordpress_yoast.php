<?php

/**
 * A stand-in for Yoast SEO, which is on while WITH_YOAST is defined.
 *
 * It behaves as Yoast's source does where the plug-in meets it. The store "yoast-seo/editor" starts
 * empty, is then filled from a meta box's fields, and shows a template in place of an empty title.
 * Changes go back to those fields, which WordPress saves in a request of their own after the post.
 */

if (!defined('WITH_YOAST')) {
    return;
}

const YOAST_FIELDS = ['title', 'metadesc', 'focuskw'];

add_action('add_meta_boxes_post', function () {
    add_meta_box('wpseo_meta', 'Yoast SEO', function ($post) {
        foreach (YOAST_FIELDS as $name) {
            $value = esc_attr(get_post_meta($post->ID, "_yoast_wpseo_$name", true));
            echo "<input type='hidden' id='yoast_wpseo_$name' name='yoast_wpseo_$name' value='$value'>";
        }
    });
});

add_action('wp_insert_post', function ($id) {
    foreach (YOAST_FIELDS as $name) {
        if (isset($_POST["yoast_wpseo_$name"])) {
            update_post_meta($id, "_yoast_wpseo_$name", sanitize_text_field($_POST["yoast_wpseo_$name"]));
        }
    }
});

add_action('enqueue_block_editor_assets', function () {
    wp_add_inline_script('wp-edit-post', <<<'JS'
        addEventListener("DOMContentLoaded", () => {
          const TEMPLATE = "%%title%% %%page%% %%sep%% %%sitename%%";
          const input = (name) => document.getElementById(`yoast_wpseo_${name}`);
          const store = wp.data.registerStore("yoast-seo/editor", {
            reducer: (state = { data: { title: "", description: "" }, keyword: "" }, action) => ({
              data: action.data ? { ...state.data, ...action.data } : state.data,
              keyword: action.keyword ?? state.keyword,
            }),
            actions: {
              updateData: (data) => ({ type: "DATA", data }),
              setFocusKeyword: (keyword) => ({ type: "KEYWORD", keyword }),
            },
            selectors: {
              getSnippetEditorData: (state) => state.data,
              getFocusKeyphrase: (state) => state.keyword,
            },
          });
          const { updateData, setFocusKeyword } = wp.data.dispatch("yoast-seo/editor");
          updateData({ title: input("title").value || TEMPLATE, description: input("metadesc").value });
          setFocusKeyword(input("focuskw").value);
          store.subscribe(() => {
            const { data, keyword } = store.getState();
            input("title").value = data.title === TEMPLATE ? "" : data.title;
            input("metadesc").value = data.description;
            input("focuskw").value = keyword;
          });
        });
        JS);
});
