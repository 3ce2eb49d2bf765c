<?php

namespace Headsmith;

use WP_REST_Request;

/** Adds the sidebar and the check before publishing to the block editor, and answers their calls. */
final class Editor
{
    private const RECENT_HEADLINES = 8;
    private const MOST_AVOIDED = 64;
    /** Each may use those before it. */
    private const SCRIPTS = [
        'headsmith-calls' => 'calls.js',
        'headsmith-findings' => 'findings.js',
        'headsmith' => 'editor.js',
        'headsmith-publishing' => 'publishing.js',
    ];

    public static function register(string $plugin): void
    {
        add_action('rest_api_init', [self::class, 'addRoutes']);
        add_action('enqueue_block_editor_assets', fn () => self::enqueue($plugin));
    }

    public static function addRoutes(): void
    {
        $text = ['type' => 'string', 'default' => ''];
        $others = [
            'suggest' => ['avoid' => ['type' => 'array', 'items' => ['type' => 'string'], 'default' => []]],
            'check' => ['title' => $text],
            'apply' => ['suggestion' => ['type' => 'string', 'format' => 'uuid', 'required' => true]],
        ];
        foreach ($others as $name => $arguments) {
            // WordPress treats a request without a valid nonce as that of a visitor, who can edit nothing.
            register_rest_route('headsmith/v1', "/posts/(?P<id>\d+)/$name", [
                'methods' => 'POST',
                'callback' => [self::class, $name],
                'permission_callback' => fn ($request) => current_user_can('edit_post', (int) $request['id']),
                'args' => ['content' => $text, 'excerpt' => $text] + $arguments,
            ]);
        }
    }

    public static function suggest(WP_REST_Request $request)
    {
        $answer = Api::generator('/v1/generate', self::about($request) + [
            'rules' => ['avoid' => array_slice($request['avoid'], -self::MOST_AVOIDED)],
            'recent_headlines' => self::recentHeadlines((int) $request['id']),
        ]);
        if (is_wp_error($answer)) {
            return Api::inEditorsWords($answer);
        }
        if ($answer['suggestions']) {
            Picks::noteGeneration((int) $request['id'], $answer);
        }
        return $answer;
    }

    public static function apply(WP_REST_Request $request): array
    {
        Picks::noteApplied((int) $request['id'], $request['suggestion']);
        return [];
    }

    public static function check(WP_REST_Request $request)
    {
        $fields = ['headline' => Picks::asText($request['title']), 'skip_scores' => true, 'verify' => true];
        $answer = Api::generator('/v1/check', self::about($request) + $fields);
        return is_wp_error($answer) ? Api::inEditorsWords($answer) : $answer;
    }

    /** The draft as it stands in the browser. WordPress gives a post its id before it is first saved. */
    private static function about(WP_REST_Request $request): array
    {
        $article = [
            'id' => ArticleIds::of((int) $request['id']),
            'brand' => Settings::get('brand'),
            'lead' => $request['excerpt'],
            'body' => $request['content'],
        ];
        return ['article' => $article, 'slot' => Settings::get('slot')];
    }

    private static function recentHeadlines(int $id): array
    {
        $query = ['numberposts' => self::RECENT_HEADLINES, 'exclude' => [$id], 'post_type' => get_post_type($id)];
        return array_map(fn ($post) => mb_substr(Picks::asText($post->post_title), 0, 1000), get_posts($query));
    }

    private static function enqueue(string $plugin): void
    {
        $post = get_post();
        if (!$post || get_current_screen()->base !== 'post' || !post_type_supports($post->post_type, 'title')) {
            return;
        }
        // A file's time is its version, so that no browser mixes cached scripts with new ones.
        $versionOf = fn ($file) => (string) filemtime(dirname($plugin) . "/$file");
        $needs = ['wp-api-fetch', 'wp-components', 'wp-data', 'wp-edit-post', 'wp-element', 'wp-i18n', 'wp-plugins'];
        foreach (self::SCRIPTS as $handle => $file) {
            wp_enqueue_script($handle, plugins_url($file, $plugin), $needs, $versionOf($file), true);
            wp_set_script_translations($handle, 'headsmith');
            $needs[] = $handle;
        }
        wp_enqueue_style('headsmith', plugins_url('editor.css', $plugin), [], $versionOf('editor.css'));
        $latest = wp_json_encode(Picks::generations($post->ID)[0] ?? null, JSON_HEX_TAG);
        wp_add_inline_script('headsmith', "window.headsmithLatest = $latest;", 'before');
    }
}
