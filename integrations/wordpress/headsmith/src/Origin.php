<?php

namespace Headsmith;

/**
 * The site, brand and article id that a generation was made for, which its pick must name too.
 *
 * They are kept in post meta, which an import can fill with anything. So they are sealed.
 */
final class Origin
{
    private const KEYS = ['site', 'brand', 'article_id', 'seal'];

    /** The origin of a generation that has just been made. */
    public static function now(int $post, string $generation): array
    {
        $origin = [
            'site' => get_current_blog_id(),
            'brand' => Settings::get('brand'),
            'article_id' => ArticleIds::of($post),
        ];
        return $origin + ['seal' => self::seal($origin, $generation)];
    }

    public static function of(array $generation): array
    {
        return wp_array_slice_assoc($generation, self::KEYS);
    }

    /** Whether a stored generation or pick came here with a copy of another site. */
    public static function isAnotherSite(array $stored): bool
    {
        return is_multisite() && isset($stored['site']) && $stored['site'] !== get_current_blog_id();
    }

    /**
     * The brand and article id for a stored pick's event.
     *
     * There are none if they may be another site's. Headsmith then takes those of the generation,
     * whose id cannot be guessed.
     */
    public static function namesFor(int $post, array $pick): array
    {
        $names = ['brand' => $pick['brand'] ?? Settings::firstBrand(), 'article_id' => $pick['article_id'] ?? ''];
        if (!is_multisite() || self::isSealed($pick) || self::areThisSites($post, $names)) {
            return $names;
        }
        return [];
    }

    private static function areThisSites(int $post, array $names): bool
    {
        if ($names['brand'] !== Settings::get('brand')) {
            return false;
        }
        // An event without a brand may take that of the article which it names.
        return $names['brand'] !== '' || $names['article_id'] === ArticleIds::of($post);
    }

    private static function isSealed(array $pick): bool
    {
        if (!isset($pick['brand'], $pick['article_id'], $pick['editor_pick']['generation_id'], $pick['seal'])) {
            return false;
        }
        $seal = self::seal($pick, $pick['editor_pick']['generation_id']);
        return is_string($pick['seal']) && hash_equals($seal, $pick['seal']);
    }

    private static function seal(array $origin, $generation): string
    {
        $sealed = ['headsmith', get_current_blog_id(), $origin['brand'], $origin['article_id'], $generation];
        return hash_hmac('sha256', wp_json_encode($sealed), wp_salt());
    }
}
