<?php

namespace Headsmith;

use WP_Error;
use WP_REST_Request;

/** Answers the block editor's calls about a post. They name a slot, and "" is the title. */
final class Routes
{
    private const RECENT_HEADLINES = 8;
    // Headsmith's limits.
    private const MOST_AVOIDED = 64;
    private const MOST_CHARACTERS = 1000;

    public static function register(): void
    {
        add_action('rest_api_init', [self::class, 'add']);
    }

    public static function add(): void
    {
        $text = ['type' => 'string', 'default' => ''];
        $draft = array_fill_keys(['slot', 'content', 'excerpt', 'footnotes', 'keyword', 'length'], $text)
            + ['picture' => ['type' => 'integer', 'default' => 0]];
        $routes = [
            'model' => [],
            'suggest' => $draft + array_fill_keys(['own', 'instructions', 'fingerprint'], $text) + [
                'shorten' => ['type' => 'boolean', 'default' => false],
                'avoid' => ['type' => 'array', 'items' => ['type' => 'string'], 'default' => []],
            ],
            'check' => $draft + ['text' => $text],
            'read-ahead' => $draft,
            'shown' => ['receipt' => $text, 'signature' => $text],
            'applied' => array_fill_keys(['suggestion', 'text', 'replaced'], $text)
                + ['slot' => $text + ['enum' => Fields::SLOTS]],
        ];
        foreach ($routes as $name => $arguments) {
            // WordPress treats a request without a valid nonce as that of a visitor, who can edit nothing.
            register_rest_route('headsmith/v1', "/posts/(?P<id>\d+)/$name", [
                'methods' => 'POST',
                'callback' => [self::class, $name === 'read-ahead' ? 'readAhead' : $name],
                'permission_callback' => fn ($request) => current_user_can('edit_post', (int) $request['id']),
                'args' => $arguments,
            ]);
        }
    }

    /** What the model can do, and its slots other than the title's. */
    public static function model()
    {
        $model = Api::generator('/v1/model');
        if (is_wp_error($model)) {
            return Messages::forEditor($model);
        }
        return [
            'takes_instructions' => $model['takes_instructions'] ?? false,
            'slots' => array_values(array_udiff($model['slots'], [Settings::get('slot') ?: 'web'], 'strcasecmp')),
            'sentence_slots' => $model['sentence_slots'] ?? [],
        ];
    }

    public static function suggest(WP_REST_Request $request)
    {
        $fields = self::fields($request);
        if (is_wp_error($fields)) {
            return $fields;
        }
        if ($request['shorten'] && $request['length'] === '' && !self::isTooLong($request['own'], $fields)) {
            // There is no limit to meet, so it loses a third.
            $fields['rules']['max_chars'] = max(1, intdiv(2 * mb_strlen($request['own']), 3));
        }
        $fields['rules']['avoid'] = array_slice($request['avoid'], -self::MOST_AVOIDED);
        $fields += array_filter(['headline' => $request['own'], 'instructions' => $request['instructions']], 'strlen');
        if ($request['slot'] === '') {
            $fields['recent_headlines'] = self::recentHeadlines((int) $request['id']);
        }
        $answer = Api::generator('/v1/generate', $fields);
        if (is_wp_error($answer)) {
            return Messages::forEditor($answer);
        }
        $answer['fingerprint'] = $request['fingerprint'];
        $answer['request'] = wp_array_slice_assoc($request->get_params(), ['slot', 'own', 'shorten']);
        return $answer + Generations::receipt((int) $request['id'], $answer);
    }

    public static function check(WP_REST_Request $request)
    {
        $fields = self::fields($request);
        if (is_wp_error($fields)) {
            return $fields;
        }
        $fields += ['headline' => $request['text'], 'skip_scores' => true, 'verify' => true];
        $answer = Api::generator('/v1/check', $fields);
        return is_wp_error($answer) ? Messages::forEditor($answer) : $answer;
    }

    public static function readAhead(WP_REST_Request $request): array
    {
        Api::readAhead(self::article($request));
        return [];
    }

    public static function shown(WP_REST_Request $request)
    {
        if (Generations::keep((int) $request['id'], $request['receipt'], $request['signature'])) {
            return [];
        }
        $cause = __('These suggestions were not made for this post.', 'headsmith');
        return new WP_Error('BAD_RECEIPT', $cause, ['status' => 400]);
    }

    public static function applied(WP_REST_Request $request): array
    {
        $applied = wp_array_slice_assoc($request->get_params(), ['suggestion', 'text', 'replaced']);
        Picks::noteApplied((int) $request['id'], $request['slot'], $applied);
        return [];
    }

    /**
     * The draft as it stands in the browser, with its slot and rules. A post has its id before it is first saved.
     *
     * @return array|WP_Error
     */
    private static function fields(WP_REST_Request $request)
    {
        $keyword = trim($request['keyword']);
        $rules = ['require' => $keyword === '' ? [] : [$keyword]];
        if ($request['length'] !== '') {
            $range = ['options' => ['min_range' => 1, 'max_range' => self::MOST_CHARACTERS]];
            $rules['max_chars'] = filter_var($request['length'], FILTER_VALIDATE_INT, $range);
            if (!$rules['max_chars']) {
                $cause = __('The length must be a number of characters from 1 to 1,000.', 'headsmith');
                return new WP_Error('BAD_LENGTH', $cause, ['status' => 422]);
            }
        }
        $slot = Fields::slotInHeadsmith($request['slot']);
        return ['article' => self::article($request), 'slot' => $slot, 'rules' => $rules];
    }

    private static function article(WP_REST_Request $request): array
    {
        $post = get_post((int) $request['id']);
        return [
            'id' => ArticleIds::of($post->ID),
            'brand' => Settings::get('brand'),
            'lead' => $request['excerpt'],
            'body' => Draft::body($post, $request['content'], $request['footnotes'], $request['picture']),
        ];
    }

    /** Whether a text is over its slot's limit, which only Headsmith knows. Without the verifier, this is instant. */
    private static function isTooLong(string $text, array $fields): bool
    {
        $answer = Api::generator('/v1/check', $fields + ['headline' => $text, 'skip_scores' => true]);
        if (is_wp_error($answer)) {
            return false;
        }
        foreach ($answer['warnings'] as $warning) {
            if ($warning['kind'] === 'WARNING_KIND_LENGTH' && $warning['text'] !== '') {
                return true;
            }
        }
        return false;
    }

    private static function recentHeadlines(int $id): array
    {
        $query = ['numberposts' => self::RECENT_HEADLINES, 'exclude' => [$id], 'post_type' => get_post_type($id)];
        $titleOf = fn ($post) => mb_substr(Text::of($post->post_title), 0, self::MOST_CHARACTERS);
        return array_map($titleOf, get_posts($query));
    }
}
